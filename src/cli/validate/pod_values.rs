//! The API server's rules for single fields of a pod, as a table.

use std::{net::IpAddr, sync::LazyLock};

use paddock_api::review::{FieldError, is_dns_label, is_object_name};
use regex::{Regex, RegexSet};
use serde_json::Value;

use self::Rule::*;

enum Rule {
    OneOf(&'static [&'static str]),
    Between(i64, i64),
    /// A test of a text, and what the text must be.
    Text(fn(&str) -> bool, &'static str),
    /// The map has exactly one of these fields.
    OneField(&'static [&'static str]),
    /// The map has these fields, and none of them is empty.
    Needs(&'static [&'static str]),
    /// The map has at most one field beside its name.
    OneSource,
    Labels,
    Annotations,
    /// A selector's requirement has as many values as its operator takes.
    Requirement,
}

const DNS_LABEL: Rule = Text(|it| is_dns_label(it) && it.len() <= 63, "at most 63 lower-case letters, digits and -");
const OBJECT_NAME: Rule = Text(|it| is_object_name(it) && it.len() <= 253, "lower-case letters, digits, - and .");
const KEY_CURE: &str =
    "a name of at most 63 letters, digits, -, _ and ., with or without a prefix such as example.com/";
const VALUE_CURE: &str = "at most 63 letters, digits, -, _ and ., with a letter or a digit at each end";
const HANDLERS: [&str; 5] = ["exec", "httpGet", "tcpSocket", "grpc", "sleep"];

/// Each pattern matches the end of a field's path, in which a list's items are written `[]`.
const RULES: [(&str, Rule); 50] = [
    (r"(metadata\.labels|nodeSelector|matchLabels)", Labels),
    (r"metadata\.annotations", Annotations),
    (r"([cC]ontainers|volumes)\[]\.name", DNS_LABEL),
    (r"spec\.(hostname|subdomain)", DNS_LABEL),
    (r"(serviceAccountName|priorityClassName|runtimeClassName|nodeName|hostnames\[])", OBJECT_NAME),
    (r"(env\[]\.valueFrom|envFrom\[])\.(secret|configMap)(Key)?Ref\.name", OBJECT_NAME),
    (r"imagePullPolicy", OneOf(&["Always", "IfNotPresent", "Never"])),
    (r"terminationMessagePolicy", OneOf(&["File", "FallbackToLogsOnError"])),
    (r"spec\.os\.name", OneOf(&["linux"])),
    (r"dnsPolicy", OneOf(&["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"])),
    (r"ports\[]\.protocol", OneOf(&["TCP", "UDP", "SCTP"])),
    (r"httpGet\.scheme", OneOf(&["HTTP", "HTTPS"])),
    (r"mountPropagation", OneOf(&["None", "HostToContainer", "Bidirectional"])),
    (r"fsGroupChangePolicy", OneOf(&["Always", "OnRootMismatch"])),
    (r"(seccomp|appArmor)Profile\.type", OneOf(&["RuntimeDefault", "Localhost", "Unconfined"])),
    (r"tolerations\[]\.operator", OneOf(&["Equal", "Exists"])),
    (r"tolerations\[]\.effect", OneOf(&["NoSchedule", "PreferNoSchedule", "NoExecute"])),
    (r"whenUnsatisfiable", OneOf(&["DoNotSchedule", "ScheduleAnyway"])),
    (r"accessModes\[]", OneOf(&["ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany", "ReadOnlyMany"])),
    (
        r"hostPath\.type",
        OneOf(&["DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket", "CharDevice", "BlockDevice"]),
    ),
    (r"nodeAffinity\..*Expressions\[]\.operator", OneOf(&["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])),
    (r"Selector\.matchExpressions\[]\.operator", OneOf(&["In", "NotIn", "Exists", "DoesNotExist"])),
    (r"matchExpressions\[]", Requirement),
    (
        r"(matchExpressions\[]\.key|tolerations\[]\.key|Execution\[](\.podAffinityTerm)?\.topologyKey)",
        Text(is_key, KEY_CURE),
    ),
    (r"readinessGates\[]\.conditionType", Text(is_key, KEY_CURE)),
    (r"sysctls\[]\.name", Text(is_sysctl, "a name such as net.core.somaxconn")),
    (r"hostPath\.path", Text(|it| is_inner_path(it.trim_start_matches('/')), "a path with no .. in it")),
    (r"tolerations\[]\.value", Text(is_label_value, VALUE_CURE)),
    (r"Execution\[]\.weight", Between(1, 100)),
    (r"maxSkew", Between(1, i32::MAX as i64)),
    (r"(containerPort|(httpGet|tcpSocket|grpc)\.port)", Between(1, 65535)),
    (
        r"(runAsUser|runAsGroup|fsGroup|supplementalGroups\[]|Probe\.\w+(Seconds|Threshold))",
        Between(0, i32::MAX as i64),
    ),
    (r"(liveness|startup)Probe\.successThreshold", Between(0, 1)),
    (r"(defaultMode|items\[]\.mode)", Between(0, 0o777)),
    (r"ports\[]\.name", Text(|it| is_dns_label(it) && it.len() <= 15, "at most 15 lower-case letters, digits and -")),
    (r"(hostAliases\[]\.ip|nameservers\[])", Text(|it| it.parse::<IpAddr>().is_ok(), "an IP address")),
    (r"(subPath|subPathExpr|items\[]\.path)", Text(is_inner_path, "a relative path with no .. in it")),
    (r"env\[]\.name", Text(|it| it.chars().all(|c| matches!(c, ' '..='~') && c != '='), "printable ASCII with no =")),
    (
        r"valueFrom\.fieldRef\.fieldPath",
        Text(is_pod_field, "a field that a variable can have, such as metadata.name or spec.nodeName"),
    ),
    (r"(Probe|lifecycle\.(postStart|preStop))", OneField(&HANDLERS)),
    (r"valueFrom", OneField(&["fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef", "fileKeyRef"])),
    (r"envFrom\[]", OneField(&["configMapRef", "secretRef"])),
    (r"volumes\[]", OneSource),
    (r"(env\[]|volumes\[](\.configMap)?|[cC]ontainers\[]|envFrom\[]\.\w+Ref)", Needs(&["name"])),
    (r"KeyRef", Needs(&["name", "key"])),
    (r"volumeMounts\[]", Needs(&["mountPath"])),
    (r"volumes\[]\.secret", Needs(&["secretName"])),
    (r"persistentVolumeClaim", Needs(&["claimName"])),
    (r"hostPath", Needs(&["path"])),
    (
        r"ephemeral",
        Needs(&["volumeClaimTemplate.spec.accessModes", "volumeClaimTemplate.spec.resources.requests.storage"]),
    ),
];

pub fn check(field: &str, value: &Value, errors: &mut Vec<FieldError>) {
    static PATTERNS: LazyLock<RegexSet> =
        LazyLock::new(|| RegexSet::new(RULES.map(|(pattern, _)| format!("{pattern}$"))).expect("they are fixed"));
    static INDEX: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\[\d+]").expect("it is fixed"));
    let matched = PATTERNS.matches(&INDEX.replace_all(field, "[]"));
    errors.extend(matched.iter().flat_map(|index| RULES[index].1.errors(field, value)));
    match value {
        // The keys of these maps are the user's, and so are not fields.
        _ if matched.iter().any(|index| matches!(RULES[index].1, Labels | Annotations))
            || field.ends_with("Attributes") => {}
        Value::Object(fields) => fields.iter().for_each(|(key, it)| check(&format!("{field}.{key}"), it, errors)),
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, it)| check(&format!("{field}[{index}]"), it, errors))
        }
        _ => {}
    }
}

impl Rule {
    /// Kubernetes takes an empty text for a field that is not set.
    fn errors(&self, field: &str, value: &Value) -> Vec<FieldError> {
        let text = value.as_str().filter(|text| !text.is_empty());
        let entries = || value.as_object().into_iter().flatten();
        let inner = |key: &str, message: String| FieldError::new(format!("{field}.{key}"), message);
        let message = match self {
            OneOf(choices) => {
                text.filter(|it| !choices.contains(it)).map(|_| format!("must be one of {}", choices.join(", ")))
            }
            Between(least, most) => {
                value.as_i64().filter(|it| it < least || it > most).map(|_| format!("must be from {least} to {most}"))
            }
            Text(is_right, wanted) => text.filter(|it| !is_right(it)).map(|_| format!("must be {wanted}")),
            OneField(names) => (entries().filter(|(key, _)| names.contains(&key.as_str())).count() != 1)
                .then(|| format!("needs exactly one of {}", names.join(", "))),
            OneSource => (entries().count() > 2).then(|| "has more than one source; keep one".into()),
            Requirement => match (value["operator"].as_str(), value["values"].as_array().map_or(0, Vec::len)) {
                (Some("In" | "NotIn"), 0) => Some("its operator needs values; list one".into()),
                (Some("Exists" | "DoesNotExist"), 1..) => Some("its operator takes no values; remove them".into()),
                (Some("Gt" | "Lt"), 0 | 2..) => Some("its operator needs exactly one value".into()),
                _ => None,
            },
            Needs(names) => {
                let is_empty = |it: &Value| *it == "" || it.as_array().is_some_and(Vec::is_empty);
                let is_missing =
                    |name: &&&str| value.pointer(&format!("/{}", name.replace('.', "/"))).is_none_or(is_empty);
                return names.iter().filter(is_missing).map(|name| inner(name, "is required; add it".into())).collect();
            }
            Labels | Annotations => {
                let wrong = |(key, value): (&String, &Value)| match self {
                    Labels if !value.as_str().is_some_and(is_label_value) => {
                        Some(inner(key, format!("must be {VALUE_CURE}")))
                    }
                    Labels if is_key(key) => None,
                    Annotations if is_key(&key.to_lowercase()) => None,
                    _ => Some(inner(key, format!("its key must be {KEY_CURE}"))),
                };
                return entries().filter_map(wrong).collect();
            }
        };
        message.map(|message| FieldError::new(field, message)).into_iter().collect()
    }
}

fn is_label_value(text: &str) -> bool {
    let is_inner = |c: char| matches!(c, '-' | '_' | '.');
    text.len() <= 63
        && text.chars().all(|c| c.is_ascii_alphanumeric() || is_inner(c))
        && text.trim_matches(is_inner) == text
}

fn is_key(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(|it| is_object_name(it) && it.len() <= 253) && !name.is_empty() && is_label_value(name)
}

fn is_sysctl(text: &str) -> bool {
    text.split(['.', '/']).all(|part| is_dns_label(&part.replace('_', "-")))
}

fn is_inner_path(text: &str) -> bool {
    !text.starts_with('/') && text.split('/').all(|part| part != "..")
}

fn is_pod_field(text: &str) -> bool {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(metadata\.(name|namespace|uid|(labels|annotations)\['.+'])|spec\.(nodeName|serviceAccountName|host)|status\.(host|pod)IPs?)$")
            .expect("it is fixed")
    });
    FIELD.is_match(text)
}
