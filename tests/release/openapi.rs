//! The API may only grow.

use super::*;

/// Where a program written against `old` could fail with `new`.
fn breaks(old: &Value, new: &Value, place: &str) -> Vec<String> {
    let lacks = |all: &Value, some: &Value| {
        some.as_array().into_iter().flatten().any(|one| !all.as_array().is_some_and(|all| all.contains(one)))
    };
    let needed = |parameters: &Value| -> Value {
        let all = parameters.as_array().into_iter().flatten();
        all.filter(|parameter| parameter["required"] == true)
            .map(|parameter| parameter["name"].clone())
            .collect()
    };
    let is_broken = match (old, new) {
        (Value::Object(fields), Value::Object(_)) => {
            // Only requests refuse unknown fields. One may come to need less, and an answer to have more.
            let (all, some) = if old["additionalProperties"] == false { (old, new) } else { (new, old) };
            let is_stricter = lacks(&all["required"], &some["required"])
                || lacks(&needed(&old["parameters"]), &needed(&new["parameters"]));
            let is_prose = |name: &str, value: &Value| {
                ["description", "summary", "version"].contains(&name) && value.is_string()
            };
            let inner = fields
                .iter()
                .filter(|(name, value)| !(is_prose(name, value) || *name == "required" && value.is_array()));
            let inner = inner.flat_map(|(name, value)| breaks(value, &new[name], &format!("{place}/{name}")));
            return is_stricter.then(|| format!("{place}/required")).into_iter().chain(inner).collect();
        }
        (Value::Array(old), Value::Array(new)) => {
            !old.iter().all(|old| new.iter().any(|new| breaks(old, new, "").is_empty()))
        }
        _ => old != new,
    };
    Vec::from_iter(is_broken.then(|| place.to_owned()))
}

#[tokio::test]
async fn every_route_field_and_value_of_a_release_is_still_there() {
    let world = World::scripted(vec![]).await;
    let mut new = world.daemon().await.api.get("/openapi.json").await.ok();
    let released: Vec<Value> = releases()
        .iter()
        .map(|release| fs::read_to_string(release.join("openapi.json")).unwrap().parse().unwrap())
        .collect();

    for old in &released {
        assert_eq!(breaks(old, &new, ""), [""; 0]);
    }

    let schemas = &mut new["components"]["schemas"];
    schemas["NewTask"]["required"] = json!(["goal", "title"]);
    schemas["Task"]["properties"]["goal"]["type"] = json!("integer");
    schemas["Task"]["properties"]["added"] = json!({"type": "string"});
    schemas["TaskStatus"]["enum"][0] = json!("RENAMED");
    assert_eq!(
        breaks(&released[0], &new, ""),
        ["NewTask/required", "Task/properties/goal/type", "TaskStatus/enum"]
            .map(|place| format!("/components/schemas/{place}"))
    );
}
