//! What a cloud needs to trust a pod. No cloud runs here, so the test reads the token that one would be shown.

use base64::prelude::*;

use super::*;

#[test]
#[ignore = "needs the local cluster; run make test"]
fn each_stage_has_a_token_of_its_own_account_for_the_cloud() {
    let world = World::new();
    let code = "data \"local_file\" \"plan\" { filename = \"/var/run/cloud/token\" }\n\
                resource \"terraform_data\" \"later\" {}\n\
                data \"local_file\" \"apply\" {\n  filename = \"/var/run/cloud/token\"\n  depends_on = [terraform_data.later]\n}\n\
                output \"plan\" { value = data.local_file.plan.content }\n\
                output \"apply\" { value = data.local_file.apply.content }\n";
    world.repo.push(&[("roots/app/main.tf", &(world.state.block("app") + code))]);
    let stages = [("plan", "reader"), ("apply", "writer")];
    stages.iter().for_each(|(_, account)| drop(world.service_account(account, json!([]))));
    let token = json!({"serviceAccountToken": {"audience": "cloud.example.com", "path": "token"}});
    let spec = json!({
        "plan": {"serviceAccountName": "reader"},
        "apply": {"serviceAccountName": "writer"},
        "labels": {"azure.workload.identity/use": "true"},
        "volumes": [{"name": "cloud", "projected": {"sources": [token]}}],
        "volumeMounts": [{"name": "cloud", "mountPath": "/var/run/cloud", "readOnly": true}],
    });
    adopt(&world, spec);
    world.until_status("app", "phase", "Applied");

    let shown = world.admin().stepwell(&["show", "app"]).ok();
    for (stage, account) in stages {
        let token = world.state.output("app", stage);
        assert!(shown.contains("(sensitive)") && !shown.contains(token.as_str().unwrap()), "{shown}");
        let claims = BASE64_URL_SAFE_NO_PAD.decode(token.as_str().unwrap().split('.').nth(1).unwrap()).unwrap();
        let claims: Value = serde_json::from_slice(&claims).unwrap();
        assert_eq!(claims["sub"], format!("system:serviceaccount:{}:{account}", world.namespace));
        assert_eq!(claims["aud"], json!(["cloud.example.com"]));
        assert_eq!(world.pods_of("app", stage)[0]["metadata"]["labels"]["azure.workload.identity/use"], "true");
    }
}
