//! Entry points for `scripts/fuzz`.

use std::sync::LazyLock;

use tempfile::TempDir;

use crate::check::Checker;
use crate::settings::Settings;
use crate::walk::Entry;
use crate::yaml::{full, quick};

/// The fast path agrees with the full parser, or gives up.
pub fn yaml(text: &str) {
    let expected = full::parse(text, 0).map_err(|error| error.message);
    if let Some(root) = quick::parse(text) {
        assert_eq!(Ok(vec![root]), expected);
    }
}

/// References, expressions and shell, as a workflow and as an Azure pipeline.
pub fn pipeline(bytes: &[u8]) {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());
    std::fs::create_dir_all(FOLDER.path().join(".github/workflows")).unwrap();
    for name in [".github/workflows/a.yml", "azure-pipelines.yml"] {
        let (settings, absolute) = (Settings::default(), FOLDER.path().join(name));
        std::fs::write(&absolute, bytes).unwrap();
        let entry =
            Entry { shown: name.into(), absolute, is_named: true, is_link: false, depth: 0 };
        if let Ok(Some(mut outcome)) = Checker::new(&settings, true).check_file(&entry) {
            outcome.settle(&settings);
        }
    }
}
