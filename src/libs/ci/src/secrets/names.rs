//! Tells a secret variable by its name.

/// The variables of CI systems, clouds and the guards start with these.
const PROVIDERS: [&str; 43] = [
    "ACTIONS_",
    "AGENT_",
    "ALIBABA_",
    "ALICLOUD_",
    "ARM_",
    "AWS_",
    "AZURE_",
    "BAMBOO_",
    "BITBUCKET_",
    "BUILDKITE_",
    "CI_",
    "CIRCLE_",
    "CLOUDFLARE_",
    "CLOUDSDK_",
    "CODEBUILD_",
    "DIGITALOCEAN_",
    "DRONE_",
    "FORGEJO_",
    "GCE_",
    "GCLOUD_",
    "GCP_",
    "GH_",
    "GITEA_",
    "GITHUB_",
    "GITLAB_",
    "GL_",
    "GOOGLE_",
    "HCLOUD_",
    "IBMCLOUD_",
    "JENKINS_",
    "KUBE_",
    "LINODE_",
    "MSI_",
    "NEBIUS_",
    "OCI_",
    "OS_",
    "RUNNER_",
    "RUNPOD_",
    "SYSTEM_",
    "TEAMCITY_",
    "VAULT_",
    "VSS_",
    "VSTS_",
];
/// A runner hands a step its secrets under these, whatever follows.
const HANDED_OUT: [&str; 5] =
    ["ACTIONS_", "INPUT_", "SECRET_", "ENDPOINT_AUTH_", "SECUREFILE_TICKET_"];
/// Credentials whose names follow no rule.
const OTHERS: [&str; 7] = [
    "AZURE_CREDENTIALS",
    "CI_GUARDS_CONNECTION",
    "CI_REPOSITORY_URL",
    "IDENTITY_HEADER",
    "IDTOKEN",
    "SERVICEPRINCIPALKEY",
    "TF_TOKEN_APP_TERRAFORM_IO",
];

/// Whether a variable of this name may hold a credential of a CI system or a cloud. One that names
/// the file with a credential does not.
pub fn is_credential(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let starts_with_any = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    let is_place = names_path(&name) || name.ends_with("_URL");
    OTHERS.contains(&&*name)
        || starts_with_any(&HANDED_OUT)
        || starts_with_any(&PROVIDERS) && says_secret(&name) && !is_place
}

/// Whether a variable of this name usually holds the path of a file.
pub(super) fn names_path(name: &str) -> bool {
    let ends = ["_FILE", "_PATH", "_DIR", "_SOCK", "_APPLICATION_CREDENTIALS"];
    ends.iter().any(|end| name.to_ascii_uppercase().ends_with(end))
}

/// Whether the value of a variable of this name must not be shown.
pub(super) fn is_secret(name: &str) -> bool {
    // Users have their own `INPUT_DIR`, and most inputs of a step are settings.
    says_secret(name) || is_credential(name) && !name.to_ascii_uppercase().starts_with("INPUT_")
}

/// Whether the name of a variable, flag or header says that its value is a secret.
pub(super) fn says_secret(name: &str) -> bool {
    const WORDS: [&str; 9] =
        ["pat", "pass", "key", "apikey", "sig", "sas", "jwt", "auth", "authorization"];
    const STEMS: [&str; 7] =
        ["token", "secret", "passw", "passphrase", "credential", "privatekey", "webhook"];
    /// Masking the value of `CACHE_KEY` or `MAX_TOKENS` would garble names and numbers in results.
    const HARMLESS: [&str; 9] = [
        "cache_key",
        "public_key",
        "project_key",
        "step_key",
        "sort_key",
        "tokeniz",
        "max_tokens",
        "new_tokens",
        "num_tokens",
    ];
    let name = name.to_ascii_lowercase().replace('-', "_");
    let name = HARMLESS.iter().fold(name, |name, harmless| name.replace(harmless, "_"));
    name.contains("connection_string")
        || name
            .split(|c: char| !c.is_ascii_alphanumeric())
            .any(|part| WORDS.contains(&part) || STEMS.iter().any(|stem| part.contains(stem)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_credentials_from_other_secrets_and_from_settings() {
        let credentials = "GITHUB_TOKEN GH_ENTERPRISE_TOKEN SYSTEM_ACCESSTOKEN AZURE_DEVOPS_EXT_PAT \
            AGENT_PROXYPASSWORD VSS_NUGET_ACCESSTOKEN ACTIONS_RUNTIME_TOKEN AZURE_ACCESS_TOKEN \
            ARM_CLIENT_SECRET AZURE_STORAGE_CONNECTION_STRING servicePrincipalKey AWS_SESSION_TOKEN \
            AWS_SECRET_ACCESS_KEY GOOGLE_CREDENTIALS CLOUDSDK_AUTH_ACCESS_TOKEN OS_PASSWORD \
            CI_JOB_TOKEN CI_JOB_JWT_V2 CI_REGISTRY_PASSWORD BUILDKITE_AGENT_ACCESS_TOKEN \
            CI_GUARDS_SSH_KEY CI_GUARDS_INSTALL_TOKEN";
        let secrets =
            "HF_TOKEN WANDB_API_KEY PGPASSWORD db_pass MAX_TOKENS_SECRET SLACK_WEBHOOK_URL";
        let settings = "GITHUB_RUN_ID AWS_REGION PATH CACHE_KEY TOKENIZER MAX_NEW_TOKENS \
            BUILDKITE_STEP_KEY GIT_AUTHOR_NAME";
        for (names, expected) in
            [(credentials, (true, true)), (secrets, (false, true)), (settings, (false, false))]
        {
            for name in names.split_whitespace() {
                assert_eq!((is_credential(name), is_secret(name)), expected, "{name}");
            }
        }
        assert!(is_secret("INPUT_TOKEN") && !is_secret("INPUT_DIR"));
        assert!(!is_credential("GOOGLE_APPLICATION_CREDENTIALS"));
    }
}
