//! The pipelines in `examples/`, run as they are written.

mod gitlab;
mod gpu_azure;
mod serve_model_github;
mod shared_gpu_github;
mod slurm_github;
mod slurm_login_github;
mod vm_azure;

use ci_guards_tests::git::Remote;
use ci_guards_tests::repo;

/// A repository whose `main` is the example.
fn project(example: &str) -> Remote {
    let remote = Remote::new("");
    let example = repo().join("examples").join(example);
    let example = shlex::try_quote(example.to_str().unwrap()).unwrap();
    remote.run(&format!("git rm -rq tests; cp -R {example}/. .; change src/a.py"));
    remote
}
