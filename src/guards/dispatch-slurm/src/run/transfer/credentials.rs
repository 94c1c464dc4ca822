//! The files that `--send` leaves out, unless they are named themselves.

use std::ffi::OsStr;
use std::path::Path;

use ci_guards_ci::secrets;

/// The ends of their paths.
const FOLDERS: &str = ".ssh .gnupg .aws .azure .kube .oci .kaggle .config/gcloud .config/gh";
const FILES: &str = ".env .envrc .secrets .netrc _netrc .git-credentials .config/git/credentials \
    .npmrc .pypirc .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml \
    .docker/config.json .dockercfg containers/auth.json enroot/.credentials kubeconfig \
    .credentials .credentials_rsaparams application_default_credentials.json .boto .s3cfg rclone.conf \
    .vault-token .terraformrc credentials.tfrc.json .databrickscfg .pgpass .my.cnf \
    huggingface/token .huggingface/token huggingface/stored_tokens \
    id_rsa id_dsa id_ecdsa id_ecdsa_sk id_ed25519 id_ed25519_sk";
/// The start and the end of a file's name.
const PATTERNS: [(&str, &str); 9] = [
    (".env.", ""),
    ("secret", ".env"),
    ("gha-creds-", ".json"),
    ("gha-kubeconfig-", ""),
    ("", ".kubeconfig"),
    ("", ".keytab"),
    ("", ".p12"),
    ("", ".pfx"),
    ("", ".ppk"),
];
/// A part of a name, as in `.env.example`, that marks a file as a blank form.
const BLANK: [&str; 8] =
    ["example", "sample", "template", "tmpl", "tpl", "dist", "defaults", "schema"];

/// How much of a file [`is_key`] needs. A key may follow a chain of certificates.
pub(super) const HEAD_BYTES: u64 = 16 << 10;

fn ends_with_any(path: &Path, ends: &str) -> bool {
    ends.split_whitespace().any(|end| path.ends_with(end))
}

pub(super) fn is_folder(path: &Path) -> bool {
    ends_with_any(path, FOLDERS)
}

pub(super) fn is_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    ends_with_any(path, FILES)
        || PATTERNS.iter().any(|(start, end)| name.starts_with(start) && name.ends_with(end))
            && !name.split('.').any(|part| BLANK.contains(&part))
}

/// Whether a file such as `prod.env` sets a secret variable. A `cuda.env` that jobs source does not.
pub(super) fn sets_secret(path: &Path, head: &[u8]) -> bool {
    let head = String::from_utf8_lossy(head).replace(['"', '\''], "");
    let is_blank = |name: &OsStr| BLANK.iter().any(|word| name.to_string_lossy().contains(word));
    let is_setting = |line: &&str| !line.trim_start().starts_with('#') && !line.contains("=$");
    path.extension().is_some_and(|extension| extension == "env")
        && !path.file_name().is_some_and(is_blank)
        && head.lines().filter(is_setting).any(|line| secrets::mask_command(line) != line)
}

/// Whether a file that starts so is a private key, in PEM or in a Google Cloud key file. Source
/// code and manuals that only quote one start otherwise.
pub(super) fn is_key(head: &[u8]) -> bool {
    let head = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start();
    let has = |words: &str| String::from_utf8_lossy(head).contains(words);
    if head.starts_with(b"-----BEGIN ") || head.starts_with(b"Bag Attributes") {
        return has("PRIVATE KEY-----") || has("PRIVATE KEY BLOCK-----");
    }
    head.starts_with(b"{") && has("\"private_key\"") && has("PRIVATE KEY-----")
}
