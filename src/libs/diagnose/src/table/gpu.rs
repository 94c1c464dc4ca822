//! A GPU or its driver is at fault.

use super::family::{Family, HOST};

pub(super) const FAMILIES: &[Family] = &[
    Family {
        name: "container-gpu",
        what: "the container could not be given a GPU",
        advice: "check the NVIDIA Container Toolkit and the driver on the host, then restart Docker",
        errors: &[
            "nvidia-container-cli|nvidia-container-runtime|nvidia-ctk & error|failed|not found|no such file",
            "could not select device driver|unresolvable cdi devices|failed to inject cdi devices",
            "failed to discover gpu vendor",
            "unknown or invalid runtime name|unknown runtime specified & nvidia",
            "error gathering device information & /dev/kfd|/dev/dri|/dev/nvidia",
            "oci runtime & nvidia-persistenced|libnvidia-|/dev/nvidia",
            "/run/nvidia-persistenced|/run/nvidia-fabricmanager & no such file",
        ],
        ..HOST
    },
    Family {
        name: "driver-mismatch",
        what: "the GPU driver and its libraries do not match",
        advice: "reboot the host if its driver was just upgraded; otherwise install a driver that supports this CUDA version",
        errors: &[
            "driver/library version mismatch|nvml_error_lib_rm_version_mismatch|nvmlerror_librmversionmismatch|rm has detected an nvml/rm version mismatch",
            "driver version is insufficient|cudaerrorinsufficientdriver|hiperrorinsufficientdriver",
            "nvidia driver & too old",
            "unsupported display driver|system_driver_mismatch|cuda_error_system_driver_mismatch|cudaerrorsystemdrivermismatch",
            "forward compatibility was attempted|compat_not_supported_on_device|cudaerrorcompatnotsupportedondevice",
            "kernel version & does not match dso version",
            "api mismatch & nvidia|nvrm",
            "requires a newer cuda driver|call requires a newer driver|cudaerrorcallrequiresnewerdriver",
        ],
        ..HOST
    },
    Family {
        name: "fabric-manager",
        what: "the NVSwitch fabric is not ready",
        advice: "start nvidia-fabricmanager on the host; its version must equal the driver's",
        errors: &[
            "system not yet initialized|cuda_error_system_not_ready|cudaerrorsystemnotready",
            "fabric manager|fabricmanager & not running|failed|doesn't match|don't match|does not match",
            "failed to bind nvlink sharp",
        ],
        ..HOST
    },
    Family {
        name: "gpu-lost",
        what: "a GPU has fallen off the bus",
        advice: "take the host out of service and power-cycle it; its kernel log has the Xid error",
        errors: &[
            "gpu is lost|gpu_is_lost|nvmlerror_gpuislost|fallen off the bus|gpu requires reset|nvml_error_reset_required",
            "unable to determine the device handle",
        ],
        ..HOST
    },
    Family {
        name: "gpu-hardware",
        what: "a GPU has a hardware fault",
        advice: "take the host out of service, and check `nvidia-smi -q -d ECC,ROW_REMAPPER` and its kernel log",
        errors: &[
            "uncorrectable ecc error|uncorrectable nvlink error|double bit ecc error|uncontained ecc error|ecc_uncorrectable|nvlink_uncorrectable",
            "cudaerroreccuncorrectable|cudaerrornvlinkuncorrectable|hiperroreccnotcorrectable|cudaerrorcontained|cuda_error_contained",
            "invalid access of peer gpu memory over nvlink",
            "ecc error|ecc errors & uncorrectable|double bit & detected|encountered|occurred",
            "inforom is corrupted|row remapping failure|hw exception by gpu node",
            "nvrm: xid & ): 48,|): 62,|): 64,|): 74,|): 79,|): 94,|): 95,|): 119,|): 120,",
        ],
        ..HOST
    },
    Family {
        name: "gpu-busy",
        what: "the GPU is in use or unavailable",
        advice: "look for another process on a GPU in exclusive mode; run-phase's --lease makes jobs take turns",
        errors: &[
            "busy or unavailable|cudaerrordevicesunavailable|cuda_error_device_unavailable",
            "tpu & device or resource busy|already in use by process",
            "exclusive-thread device already in use|cudaerrordevicealreadyinuse",
            "mps & failed to connect to the mps|server is not ready|mps_connection_failed",
        ],
        ..HOST
    },
    Family {
        name: "rocm-device",
        what: "ROCm cannot use the GPU",
        advice: "check that amdgpu is loaded, and that this user can open /dev/kfd and /dev/dri/render*",
        errors: &[
            "no rocm-capable device|no hip gpus are available|no hip-capable device|hiperrornodevice|no rocm devices found|no amd gpus",
            "hip_error_nodevice",
            "/dev/kfd & unable to open|failed to open|cannot open|permission denied|no such file",
            "rock module is not loaded|amdgpu not found in modules|amdsmi_status_driver_not_loaded|rsmi_status_init_error",
            "call returned hsa_status_error_out_of_resources",
            "hsa_init & fail|error",
        ],
        ..HOST
    },
    Family {
        name: "driver-down",
        what: "the GPU driver does not answer",
        advice: "run `nvidia-smi` on the host; load the driver or reboot, and restart a container that has lost its GPUs",
        errors: &[
            "nvidia-smi has failed|couldn't communicate with the nvidia driver|nvidia-smi couldn't find libnvidia-ml",
            "failed to initialize nvml|nvml_error_driver_not_loaded|nvmlerror_drivernotloaded|nvmlerror_unknown|nvml shared library not found",
            "cuda unknown error|cuda driver initialization failed|found no nvidia driver|nvidia driver is not loaded",
            "cudagetdevicecount|cuinit & driver shutting down|operation not supported on this os|stub library",
            "cudevicegetcount & initialization error",
            "cuinit & cuda_error_unknown|unknown error|error 999",
            "cudagetdevicecount & unknown error|returned 999|error 304|error 999",
            "libcuda.so.1|libnvidia-ml.so.1 & cannot open shared object file",
            "/dev/nvidia & failed to open|could not open|cannot open",
        ],
        ..HOST
    },
    Family {
        name: "gpu-missing",
        what: "no GPU was found",
        advice: "check that the job ran on a GPU host, that its container was given the GPUs, and CUDA_VISIBLE_DEVICES",
        errors: &[
            "no cuda gpus are available|no visible gpu devices|no devices were found|no nvidia gpu found|no cuda devices found|no cuda device found",
            "no cuda-capable device|cuda_error_no_device|cudaerrornodevice",
            "unable to initialize backend 'cuda'|unable to initialize backend 'rocm'|no platforms that are instances of gpu",
            "no supported gpu backend found|processgroupnccl is only supported with gpus|no supported devices found for platform",
        ],
        ..HOST
    },
];
