//! What is never deleted.

use std::time::{Duration, SystemTime};

use ci_guards_tests::arm::{Arm, SUBSCRIPTION, World, group_id, machine, power, scale_set};
use ci_guards_tests::http::{Reply, Server};
use ci_guards_tests::{Sandbox, Start};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use super::{begin_step, command, create, create_on, creating, deleted, full};

const FLAGS: &str = "--protect-name=keep-* --protect-group=prod* --protect-tag=team=ML --protect-tag=pinned --only-group=e2e* --only-group=prod --only-group=MC_*";

/// Whether it is for a scale set, where to write what, and the reason. `GROUP` changes its group.
fn protections() -> Vec<(bool, &'static str, Value, &'static str)> {
    let recently =
        humantime::format_rfc3339(SystemTime::now() - Duration::from_secs(600)).to_string();
    vec![
        (false, "tags", json!({ "BUILDid": "" }), "the tag BUILDid"),
        (true, "tags", json!({ "keep_vmss": null }), "the tag keep_vmss"),
        (false, "tags", json!({ "DO-NOT-DELETE": "false" }), "the tag"),
        (false, "tags", json!({ "Team": "ML" }), "the tag Team"),
        (false, "tags", json!({ "pinned": "x" }), "the tag pinned"),
        (true, "tags", json!({ "__AzureDevOpsElasticPool": "p" }), "agent pool"),
        (true, "tags", json!({ "aks-managed-poolName": "p" }), "AKS"),
        (false, "tags", json!({ "karpenter.azure.com_cluster": "c" }), "AKS"),
        (false, "NAME", json!("KEEP-"), "--protect-name"),
        (false, "GROUP", json!({ "name": "Prod" }), "--protect-group"),
        (false, "GROUP", json!({ "name": "dev" }), "--only-group"),
        (false, "GROUP", json!({ "name": "MC_a_b" }), "AKS"),
        (false, "GROUP", json!({ "name": "e2e-managed", "managedBy": "/x" }), "managed group"),
        (
            false,
            "GROUP",
            json!({ "name": "e2e-tagged", "tags": { "buildId": "1" } }),
            "the tag buildId",
        ),
        (false, "GROUP", json!({ "name": "e2e-hidden" }), "cannot be read"),
        (false, "LOCK", json!(""), "locked"),
        (true, "LOCK", json!("/virtualMachines/0"), "locked"),
        (false, "managedBy", json!("/x"), "managed"),
        (false, "location", json!("westus"), "another region"),
        (false, "properties/virtualMachineScaleSet", json!({ "id": "/x" }), "member"),
        (false, "properties/hardwareProfile/vmSize", json!("Standard_NC8as_T4_v3"), "another size"),
        (false, "properties/priority", json!("Spot"), "another priority"),
        (true, "properties/virtualMachineProfile/priority", json!("Spot"), "another priority"),
        (false, "properties/timeCreated", json!(recently), "--min-age"),
        (false, "properties/timeCreated", json!(null), "classified"),
        (false, "properties/vmId", json!(null), "classified"),
        (false, "properties/provisioningState", json!("Updating"), "being changed"),
        (false, "properties/host", json!({ "id": "/x" }), "no quota"),
        (
            false,
            "properties/capacityReservation",
            json!({ "capacityReservationGroup": { "id": "/x" } }),
            "no quota",
        ),
        (true, "sku/capacity", json!(0), "no quota"),
        (true, "properties/orchestrationMode", json!("Flexible"), "flexible"),
        (true, "properties/orchestrationMode", json!(null), "classified"),
        (true, "properties/skuProfile", json!({ "vmSizes": [] }), "mixes"),
        (true, "properties/priorityMixPolicy", json!({}), "mixes"),
        (true, "instancePolicy", json!({ "protectFromScaleIn": true }), "protected instance"),
    ]
}

/// Adds a resource from the year 2000, and returns the reason that protects it.
fn add_protected(world: &mut World, index: usize) -> &'static str {
    let (is_set, place, value, reason) = protections().swap_remove(index);
    let name = format!(
        "{}protected{}",
        value.as_str().filter(|_| place == "NAME").unwrap_or(""),
        world.resources.len()
    );
    let mut resource = if is_set { scale_set(&name, 2000, 1) } else { machine(&name, 2000) };
    let id = resource["id"].as_str().unwrap().to_owned();
    match place {
        "NAME" => {}
        "LOCK" => world.locks.push(json!({ "id": format!("{}{}/providers/Microsoft.Authorization/locks/l", id.to_uppercase(), value.as_str().unwrap()) })),
        "GROUP" => {
            resource["id"] = json!(id.replace("/E2E/", &format!("/{}/", value["name"].as_str().unwrap())));
            world.groups.extend((value["name"] != "e2e-hidden").then_some(value));
        }
        path => *path.split('/').fold(&mut resource, |at, key| &mut at[key]) = value,
    }
    world.resources.push(resource);
    reason
}

#[test]
fn list_gives_each_protection_its_reason() {
    let arm = Arm::full_of(&[]);
    let reasons: Vec<_> =
        (0..protections().len()).map(|index| add_protected(&mut arm.world(), index)).collect();
    let list = || command(&arm, &Sandbox::default(), &format!("list {FLAGS}")).run();
    let result = list().expect_result(3, "nothing-eligible").json();
    for (index, reason) in reasons.into_iter().enumerate() {
        let mut listed = result["resources"].as_array().unwrap().iter();
        let listed = listed
            .find(|one| one["name"].as_str().unwrap().ends_with(&format!("protected{index}")))
            .unwrap();
        assert!(listed["protection"].as_str().unwrap().contains(reason), "{reason}: {listed}");
    }
    let mut other_value = machine("free", 2020);
    other_value["tags"] = json!({ "team": "ml" });
    arm.world().resources.extend([other_value, scale_set("set", 2020, 2)]);
    list().expect_result(0, "eligible").expect_text("2 resources with 12 cores");
}

#[test]
fn nothing_protected_is_deleted_from_any_inventory_and_never_past_the_budget() {
    let inventories = (
        prop::collection::vec(0..protections().len(), 0..8),
        prop::collection::vec((2001..2020u32, 0..3u64), 0..5),
        1..6u64,
    );
    let config = Config {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome =
        TestRunner::new(config).run(&inventories, |(protected, eligible, machines_wanted)| {
            let arm = Arm::full_of(&[]);
            let mut world = arm.world();
            protected.into_iter().for_each(|index| _ = add_protected(&mut world, index));
            for (index, (year, capacity)) in eligible.iter().enumerate() {
                let name = format!("free{index}");
                world.resources.push(if *capacity == 0 {
                    machine(&name, *year)
                } else {
                    scale_set(&name, *year, *capacity)
                });
            }
            world.wanted = 4 * machines_wanted;
            world.fill();
            drop(world);
            let run = create_on(&arm, &Sandbox::default(), &format!("--delete {FLAGS}"));
            let deletes = arm.deletes();
            prop_assert!(
                deletes.len() <= 3 && deletes.iter().all(|name| name.starts_with("free")),
                "{}",
                run
            );
            prop_assert!(
                run.code == 0 || [1, 3].contains(&run.code) && deletes.is_empty(),
                "a deletion was wasted: {}",
                run
            );
            Ok(())
        });
    outcome.unwrap();
}

#[test]
fn a_lock_above_protects_all_below_and_this_runs_own_machines_stay() {
    for scope in [format!("/subscriptions/{SUBSCRIPTION}"), group_id("e2e"), group_id("e2")] {
        let arm = full();
        arm.world()
            .locks
            .push(json!({ "id": format!("{scope}/providers/Microsoft.Authorization/locks/l") }));
        create(&arm, "").expect_exit(if scope.ends_with("e2") { 0 } else { 3 });
    }
    let (arm, runner) = (full(), Sandbox::default());
    let run = command(&arm, &runner, "list --min-age=0")
        .env("SYSTEM_PIPELINESTARTTIME", "2020-06-01 10:00:00-07:00")
        .run();
    run.expect_text("1 resource with").expect_text("younger than this CI run");
    let run = command(&arm, &runner, "list").env("SYSTEM_PIPELINESTARTTIME", "noon").run();
    run.expect_exit(4).expect_text("SYSTEM_PIPELINESTARTTIME is not a time stamp");
}

#[test]
fn a_vm_from_an_earlier_step_of_the_job_stays() {
    let (arm, runner) = (full(), Sandbox::default());
    begin_step(&runner);
    let now = SystemTime::now();
    let created = humantime::format_rfc3339(now).to_string();
    arm.world().named("newer")["properties"]["timeCreated"] = json!(created);
    // A file's times are coarser than the clock.
    let file_time = || runner.write("clock", "x").metadata().unwrap().modified().unwrap();
    ci_guards_tests::eventually("a new file is younger than the VM", || file_time() > now);
    let run = command(&arm, &runner, "list --min-age=0")
        .env("GITHUB_EVENT_PATH", begin_step(&runner))
        .run();
    run.expect_text("1 resource with").expect_text("younger than this CI run");
}

#[test]
fn a_vm_from_an_earlier_job_of_the_run_stays() {
    let ago = |hours: u64| {
        humantime::format_rfc3339(SystemTime::now() - Duration::from_secs(hours * 3600)).to_string()
    };
    let api = Server::start(move |request| {
        let runs =
            ["/repos/org/app/actions/runs/7", "/v2/organizations/org/pipelines/app/builds/7"];
        match runs.contains(&&*request.path) && request.header("authorization") == "Bearer may-read"
        {
            true => Reply::json(200, &json!({ "created_at": ago(5), "run_started_at": ago(1) })),
            false => Reply::new(403, ""),
        }
    });
    let github = [
        ("GITHUB_ACTIONS", "true"),
        ("GITHUB_REPOSITORY", "org/app"),
        ("GITHUB_RUN_ID", "7"),
        ("GITHUB_API_URL", &api.url),
    ];
    let buildkite = [
        ("BUILDKITE", "true"),
        ("BUILDKITE_ORGANIZATION_SLUG", "org"),
        ("BUILDKITE_PIPELINE_SLUG", "app"),
        ("BUILDKITE_BUILD_NUMBER", "7"),
        ("BUILDKITE_REST_API_ENDPOINT", &api.url),
    ];
    let table = [
        (3, "may-read", "", 3),
        (3, "may-read", "--min-age=1h", 3),
        (6, "may-read", "", 0),
        (3, "", "", 4),
        (3, "may-not-read", "", 4),
        (3, "", "--min-age=4h", 3),
        (6, "", "--min-age=4h", 0),
    ];
    for (variables, token_name) in
        [(&github[..], "GITHUB_TOKEN"), (&buildkite, "BUILDKITE_API_TOKEN")]
    {
        for (hours, token, flag, code) in table {
            let (arm, runner) = (Arm::full_of(&[machine("head", 2020)]), Sandbox::default());
            arm.world().named("head")["properties"]["timeCreated"] = json!(ago(hours));
            let (_server, script) = arm.create_script();
            let words = format!("--delete --any-group --ci=none {flag}");
            let mut command = creating(&arm, &runner, &words, &script);
            let run = command.envs(variables.iter().copied()).env(token_name, token).run();
            run.expect_exit(code).expect_text(if code == 4 { token_name } else { "head" });
            assert_eq!(arm.deletes().len(), usize::from(code == 0), "{run}");
        }
    }
}

#[test]
fn a_deallocated_vm_or_set_goes_only_if_the_usage_counts_every_vm() {
    for parked in [machine("parked", 2010), scale_set("parked", 2010, 1)] {
        for (frees_deallocated, expected) in [(false, "parked"), (true, "busy")] {
            let arm = Arm::full_of(&[parked.clone(), machine("busy", 2020)]);
            arm.world().named("parked")["properties"]["instanceView"] = power("deallocated");
            arm.world().frees_deallocated = frees_deallocated;
            arm.world().fill();
            create_on(&arm, &Sandbox::default(), "")
                .expect_text(&format!("{expected} would be deleted first"));
            assert_eq!(deleted(create(&arm, "").expect_exit(0)), [expected]);
        }
    }
}

#[test]
fn a_deallocated_vm_that_is_not_counted_explains_no_usage() {
    let arm = full();
    arm.world().frees_deallocated = true;
    arm.world()
        .resources
        .iter_mut()
        .for_each(|vm| vm["properties"]["instanceView"] = power("deallocated"));
    let list = || command(&arm, &Sandbox::default(), "list").run();
    list().expect_result(3, "nothing-eligible").expect_text("is deallocated");
    arm.world().hidden_cores = 4;
    list().expect_result(4, "inventory-incomplete");
}

#[test]
fn nothing_eligible_needs_the_usage_explained() {
    let arm = full();
    create(&arm, "--protect-name=*")
        .expect_result(3, "nothing-eligible")
        .expect_text("OperationNotAllowed: Operation could not");
    arm.world().hidden_cores = 4;
    create(&arm, "--protect-name=*")
        .expect_result(4, "inventory-incomplete")
        .expect_text("4 of the 12 cores");
    command(&arm, &Sandbox::default(), "list --protect-name=*")
        .run()
        .expect_result(4, "inventory-incomplete");
}

#[test]
fn cores_of_another_quota_explain_nothing() {
    let [mut spot, mut plain] = [machine("spot", 2020), machine("plain", 2020)];
    spot["properties"]["priority"] = json!("Spot");
    plain["properties"]["hardwareProfile"]["vmSize"] = json!("Standard_D4s_v5");
    let (arm, runner) = (Arm::full_of(&[spot, plain]), Sandbox::default());
    let list = |words| command(&arm, &runner, words).run();
    list("list --size=Standard_D4s_v5").expect_result(3, "nothing-eligible");
    arm.world().hidden_cores = 4;
    list("list").expect_result(4, "inventory-incomplete");
}

#[test]
fn a_scale_set_with_an_instance_out_of_sight_stays() {
    let arm = Arm::full_of(&[scale_set("set", 2020, 2)]);
    let one = json!({ "value": [{ "properties": {} }] });
    arm.answer("/set/virtualMachines", Reply::json(200, &one));
    create(&arm, "").expect_result(3, "nothing-eligible").expect_text("cannot be read");
}

#[test]
fn a_flag_that_would_protect_nothing_is_refused() {
    let arm = full();
    for words in [
        "--delete",
        "--delete --only-group=",
        "--delete --any-group --protect-tag=team=",
        "--protect-name=a,b",
        "--protect-group=$(groups)",
        "--empty-ok",
    ] {
        create_on(&arm, &Sandbox::default(), words).expect_result(2, "usage");
    }
    create_on(&arm, &Sandbox::default(), "")
        .expect_result(1, "would-delete")
        .expect_text("older would be deleted first");
    assert!(arm.deletes().is_empty());
}
