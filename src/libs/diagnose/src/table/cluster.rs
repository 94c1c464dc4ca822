//! The scheduler, the interconnect and storage.

use super::family::{Family, HOST, OWN};
use crate::Reason;

pub(super) const SCHEDULER: &[Family] = &[
    Family {
        name: "slurm-memory",
        reason: Some(Reason::HostOom),
        what: "Slurm killed the job for using too much memory",
        advice: "ask for more memory with --mem, or run fewer processes on a node",
        verdicts: &[
            "detected & oom-kill event|oom_kill event",
            "srun: error & task & out of memory$",
            "exceeded job memory limit|exceeded step memory limit & !at some point",
            "exceeded memory limit|exceeded virtual memory limit & being killed",
        ],
        ..OWN
    },
    Family {
        name: "slurm-time-limit",
        reason: Some(Reason::Timeout),
        what: "Slurm ended the job at its time limit",
        advice: "raise the job's --time if it was still making progress",
        verdicts: &[
            "cancelled at & due to time limit",
            "srun:|salloc: & has exceeded its time limit",
        ],
        ..OWN
    },
    Family {
        name: "slurm-preempted",
        what: "Slurm preempted the job",
        advice: "run the job again, or use a partition or QOS that is not preempted",
        verdicts: &["cancelled at & due to preemption", "srun:|salloc: & has been preempted"],
        ..HOST
    },
    Family {
        name: "slurm-node",
        what: "a Slurm node failed",
        advice: "run the job again, and tell the cluster's administrators which node failed",
        verdicts: &[
            "cancelled at & due to node failure",
            "srun:|salloc:|sbatch: & node failure on|prolog failure|prolog hung|something is wrong with the boot|nodes are not ready|are still not ready",
            "*** & uncorrectable memory error",
            "srun:|salloc:|sbatch: & job|node & killed by node failure|failed to boot|boot failure|prolog failed",
        ],
        errors: &[
            "srun: error & task launch for & communication connection failure|socket timed out|credential|header lengths|connection refused|connection timed out",
        ],
        ..HOST
    },
    Family {
        name: "slurm-cancelled",
        reason: Some(Reason::Cancelled),
        what: "the Slurm job was cancelled",
        advice: "`sacct -j ID -o state%30` shows who cancelled the job",
        echoes: &["*** job & cancelled at"],
        ..OWN
    },
    Family {
        name: "host-reclaimed",
        what: "the runner was shut down",
        advice: "run the job again; if the runner is a spot instance, it was probably evicted",
        verdicts: &[
            "has received a shutdown signal|we stopped hearing from agent",
            "runner & lost communication with the server",
            "spot instance & interrupted|reclaimed|terminated|interruption notice",
            "the system is going down for|the system will power off now",
        ],
        ..HOST
    },
    Family {
        name: "slurm-controller",
        what: "Slurm's controller does not answer",
        advice: "check `scontrol ping` and munge on this host, and try again later",
        errors: &[
            "unable to contact slurm controller|could not establish a configuration source|slurm backup controller in standby mode",
            "socket timed out on send/recv|zero bytes were transmitted|protocol authentication error & !slurmstepd|energy|joules",
            "munge encode failed|munge decode failed|slurm_load_jobs error: connection|slurm_persist_conn_open|slurm temporarily unable to accept job",
            "batch job submission failed & resource temporarily unavailable|unexpected message received|i/o error",
        ],
        ..HOST
    },
];

pub(super) const FAMILIES: &[Family] = &[
    Family {
        name: "dev-shm",
        what: "shared memory in /dev/shm ran out",
        advice: "start the container with a larger --shm-size, or with --ipc=host",
        errors: &[
            "dataloader & out of shared memory|killed by signal: bus error",
            "insufficient shared memory (shm)|unable to write to file </torch_|unable to allocate shared memory",
            "error while creating shared memory segment",
            "/dev/shm|shm_open|shared memory|shm.h|shmutils & no space left|failed to extend|not enough space",
        ],
        ..HOST
    },
    Family {
        name: "shared-filesystem",
        what: "a shared file system failed",
        advice: "check the mount on this host, and whether its file server is up",
        errors: &[
            "stale file handle|stale nfs file handle|cannot send after transport endpoint shutdown",
            "transport endpoint is not connected & '/|: /| /|cannot access|cannot stat|cannot open",
            "input/output error|remote i/o error|communication error on send & oserror|ioerror|'/|: /|‘/|cannot |error reading|error writing|failed to close & !ofi|libfabric|fi_|mpid|ucx|/dev/tty|/dev/pts|write error",
            "nfs: server & not responding",
            "mount.nfs|mount.lustre & timed out|failed",
            "lustreerror|no locks available",
        ],
        ..HOST
    },
    Family {
        name: "disk-full",
        what: "a disk is full",
        advice: "free space on the host; `reclaim-runner clean` removes what earlier jobs left",
        errors: &[
            "space left on device|disk quota exceeded|not enough space on the disk|database or disk is full",
            "you don't have enough free space in|nospaceleft",
            "not enough|insufficient|ran out of & disk space|free space & error|fail|could not|cannot|unable & !memory|heap|buffer",
        ],
        ..HOST
    },
    Family {
        name: "ib-link",
        what: "an InfiniBand or RoCE link failed",
        advice: "check the ports of the named nodes with `ibstat`, unless a rank on one of them had crashed",
        errors: &[
            "net/ib & async & port error|fatal|catastrophic",
            "ibv_modify_qp & timed out|network is unreachable|no such device",
            "ucx & ibv_create_ah & timed out",
            "ucx & port is down|port is not active|link is down",
        ],
        // Retries also run out when the peer has crashed.
        echoes: &[
            "net/ib & completion & error 12|err 12|status=12|ibv_wc_retry_exc_err",
            "transport retry count exceeded|transport retry counter exceeded|retry exceeded error|ibv_wc_retry_exc_err",
            "infiniband retry count",
            "ucx & endpoint timeout",
            "net/ofi & completed with error & unresponsive|unreachable",
        ],
        ..HOST
    },
    Family {
        name: "fabric-open",
        what: "the interconnect could not be opened",
        advice: "check that the node's adapter is up and that earlier jobs have released its contexts",
        errors: &[
            "psm|ipath & can't open hfi unit|can't open /dev/|unable to open an endpoint|could not detect network connectivity|no free contexts",
            "ofi_mpi_init_hook|ofi_init_local|ofi_init_world|create_vni_context|create_endpoint & ofi & failed",
            "failure in initializing endpoint|open fabric failed",
            "libfabric & fi_domain|fi_endpoint|fi_enable & fail",
            "hfi_userinit|hfi_wait_for_device|ipath_userinit & failed",
            "ofi endpoint open failed|ofi fi_open domain failed|ofi fi_fabric failed|ofi ep enable failed|ofi addrinfo() failed|ofi fi_getinfo() failed",
            "fabric is not available and fallback fabric is not enabled",
            "ibv_open_device|ibv_create_cq|ibv_create_qp & failed & error & !nccl",
        ],
        ..HOST
    },
    Family {
        name: "mpi-daemon-lost",
        what: "MPI lost its daemon on a node",
        advice: "check that the named node is up and reachable from the first one",
        echoes: &[
            "orte|prte|prrte & lost communication|unexpectedly failed|daemon died",
            "daemon & died unexpectedly|has unexpectedly failed",
            "unable to reliably start one or more daemons|does not know how to route a message to the specified daemon",
            "unable to run bstrap_proxy|unable to contact proxy|unable to run hydra_bstrap_proxy",
        ],
        ..HOST
    },
];
