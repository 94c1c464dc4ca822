//! `examples/serve-model-github` under `act`, with stand-ins for vLLM and the GPU driver.

use ci_guards_tests::act::Act;
use ci_guards_tests::gpu_host::{GpuHost, Interface};
use ci_guards_tests::{Start, isolated};

const VLLM: &str = r#"exec python3 - "$4" <<'PYTHON'
import http.server, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET()
        self.wfile.write(b'{"choices": [{"text": " Paris."}]}')
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
PYTHON"#;

#[test]
fn it_is_green_with_a_model_that_answers_and_red_with_one_that_does_not_load() {
    isolated(|| {
        let (project, host) =
            (super::project("serve-model-github"), GpuHost::new(Interface::NvidiaSmi));
        project.run("git remote add origin https://github.com/org/project");
        host.describe("works\n0 -1");
        let push = |vllm: &str| {
            host.0.script("bin/vllm", vllm);
            let (folder, act) = (project.folder(), Act::default());
            let mut workflow = act.in_checkout(&folder, &folder.join(".github/workflows/ci.yml"));
            workflow.args(["push", "--platform=gpu=-self-hosted"]).envs(host.variables()).run()
        };
        push(VLLM).expect_exit(0).expect_text("reason=tests-passed");
        push("echo 'no such model'; exit 1").expect_exit(1).expect_text("reason=service-failed");
    });
}
