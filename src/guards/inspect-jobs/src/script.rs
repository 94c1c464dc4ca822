//! Puts together the script that collects the jobs.

use ci_guards_core::text::shell_word;

use crate::job::{FileKind, MOST_PASSAGE_BYTES};
use crate::{Args, logs};

/// How many files under other names are searched in each job.
const MOST_TEXTS: u32 = 100;

const IMPORT_CHECK: &str = "import importlib, sys
print('Python', sys.version.split()[0])
for name in sys.argv[1].split():
    print(name, getattr(importlib.import_module(name), '__version__', ''), 'imports', flush=True)";

const PROBE: &str = "import os, sys
print('interpreter:', sys.executable, 'Python', sys.version.split()[0])
print('CUDA_VISIBLE_DEVICES:', os.environ.get('CUDA_VISIBLE_DEVICES', '(not set)'), flush=True)
import torch
print('torch:', torch.__version__)
print('CUDA available:', torch.cuda.is_available())
print('devices:', torch.cuda.device_count())";

pub(crate) fn collecting(args: &Args, folder: &str, is_remote: bool, mark: &str) -> String {
    // A login starts in the home folder.
    let folder = match folder.strip_prefix("~/").filter(|_| is_remote).unwrap_or(folder) {
        "" | "~" => ".",
        // `cd -` would go to the previous folder.
        "-" => "./-",
        folder => folder,
    };
    let variables = [
        ("mark", mark),
        ("folder", folder),
        ("only", args.job.as_deref().unwrap_or("").trim_end_matches('/')),
        ("recent", &args.recent.to_string()),
        ("log_bytes", &FileKind::Log.most_bytes().to_string()),
        ("text_bytes", &FileKind::Text.most_bytes().to_string()),
        ("json_bytes", &FileKind::Json.most_bytes().to_string()),
        ("pickle_bytes", &FileKind::Pickle.most_bytes().to_string()),
        ("search_bytes", &(u64::from(args.search_mib) << 20).to_string()),
        ("passage_bytes", &MOST_PASSAGE_BYTES.to_string()),
        ("signs", &logs::signs()),
        ("most_texts", &MOST_TEXTS.to_string()),
        ("seconds", &args.probe_timeout.as_secs().max(1).to_string()),
        ("imports", &args.import.join(" ").replace(',', " ")),
        ("import_check", IMPORT_CHECK),
        ("python", &args.python),
        ("probe", if args.probe || args.probe_with.is_some() { PROBE } else { "" }),
        ("probe_with", args.probe_with.as_deref().unwrap_or("")),
        ("saves", if args.save.is_some() { "1" } else { "" }),
        ("CDPATH", ""),
    ];
    variables.map(|(name, value)| format!("{name}={}\n", shell_word(value))).concat()
        + include_str!("collect.sh")
}
