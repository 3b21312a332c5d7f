//! What a pod's extra volumes put where. The runner sees only files, and must treat a Secret's apart from a ConfigMap's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::KeyToPath;
use serde::{Deserialize, Serialize};

use crate::api::{Pods, Volume};

const SECRETS_STORE: &str = "secrets-store.csi.k8s.io";

/// What the files at and below a path come from, unless a longer path says otherwise.
pub type Mounts = BTreeMap<PathBuf, Mounted>;

/// Where two could have filled a folder, the later counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Mounted {
    Other,
    ConfigMap,
    /// A Secret or a token.
    Secret,
}

pub fn mounts_of(pods: &Pods) -> Mounts {
    let mut all = Mounts::new();
    for mount in pods.volume_mounts.iter().flatten() {
        let Some(volume) = pods.volumes.iter().flatten().find(|volume| volume.name == mount.name) else { continue };
        let (rest, named) = contents(volume);
        let inner = mount.sub_path.as_deref().unwrap_or_default();
        let named =
            named.into_iter().filter_map(|(path, kind)| Some((Path::new(path).strip_prefix(inner).ok()?, kind)));
        for (path, kind) in [(Path::new(""), rest)].into_iter().chain(named) {
            // With a slash at its end, a path could not name a file.
            all.insert(Path::new("/").join(&mount.mount_path).join(path).components().collect(), kind);
        }
    }
    all
}

/// What a volume holds, and the files in it that a projection names.
fn contents(volume: &Volume) -> (Mounted, Vec<(&str, Mounted)>) {
    let mut rest = match volume {
        Volume { secret: Some(_), .. } => Mounted::Secret,
        Volume { csi: Some(csi), .. } if csi.driver == SECRETS_STORE => Mounted::Secret,
        Volume { config_map: Some(_), .. } => Mounted::ConfigMap,
        _ => Mounted::Other,
    };
    let mut named = Vec::new();
    for source in volume.projected.iter().flat_map(|projected| projected.sources.iter().flatten()) {
        let secret = source.secret.iter().map(|it| (&it.items, Mounted::Secret));
        for (items, kind) in secret.chain(source.config_map.iter().map(|it| (&it.items, Mounted::ConfigMap))) {
            let items: &[KeyToPath] = items.as_deref().unwrap_or_default();
            named.extend(items.iter().map(|item| (item.path.as_str(), kind)));
            if items.is_empty() {
                rest = rest.max(kind);
            }
        }
        named.extend(source.service_account_token.iter().map(|it| (it.path.as_str(), Mounted::Secret)));
        // These differ from pod to pod, or rotate.
        let of_pod = source.downward_api.iter().flat_map(|it| it.items.iter().flatten()).map(|it| &it.path);
        let passing = of_pod.chain(source.cluster_trust_bundle.iter().map(|it| &it.path));
        named.extend(passing.map(|path| (path.as_str(), Mounted::Other)));
    }
    (rest, named)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_projection_is_told_apart_file_by_file_and_a_doubt_counts_as_a_secret() {
        let (settings, token) =
            (json!({"configMap": {"name": "a"}}), json!({"serviceAccountToken": {"path": "token"}}));
        let of_pod = json!({"downwardAPI": {"items": [{"path": "pod/name"}]}});
        let pods = json!({
            "volumes": [
                {"name": "cloud", "projected": {"sources": [settings, token, of_pod]}},
                {"name": "mixed", "projected": {"sources": [{"secret": {"name": "a"}}, settings]}},
                {"name": "key", "secret": {"secretName": "a"}},
                {"name": "cache", "emptyDir": {}},
            ],
            "volumeMounts": [
                {"name": "cloud", "mountPath": "/cloud/"},
                {"name": "cloud", "mountPath": "/token", "subPath": "token"},
                {"name": "mixed", "mountPath": "/mixed"},
                {"name": "key", "mountPath": "key"},
                {"name": "cache", "mountPath": "/cache"},
            ],
        });
        assert_eq!(
            json!(mounts_of(&from_value(pods).unwrap())),
            json!({
                "/cloud": "ConfigMap", "/cloud/token": "Secret", "/cloud/pod/name": "Other", "/token": "Secret",
                "/mixed": "Secret", "/key": "Secret", "/cache": "Other",
            })
        );
    }
}
