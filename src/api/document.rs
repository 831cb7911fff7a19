//! The OpenAPI document, in a form that generators of clients take.

use axum::{body::Bytes, http::StatusCode};
use serde_json::{Value, json};
use utoipa::{
    OpenApi,
    openapi::{
        self,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};

use crate::domain::{Delta, Problem, SubagentEntry};

const SCHEMAS: &str = "#/components/schemas/";

#[derive(OpenApi)]
#[openapi(
    info(
        title = "longhaul",
        description = "A durable task runtime for AI agents. Enums in answers may gain values, and objects may gain fields."
    ),
    components(schemas(Problem, Delta, SubagentEntry)),
    security(("bearer" = [])),
)]
struct Document;

/// For the routes to add themselves to.
pub(super) fn blank() -> openapi::OpenApi {
    let (mut document, bearer) =
        (Document::openapi(), SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    document.components.get_or_insert_default().add_security_scheme("bearer", bearer);
    document
}

/// As bytes, since a handler is cloned for each use and the tree takes megabytes.
pub(super) fn finish(document: &openapi::OpenApi) -> Bytes {
    let mut document = json!(document);
    for (_, operation) in fields(&mut document["paths"]).flat_map(|(_, path)| fields(path)) {
        for (status, response) in fields(&mut operation["responses"]) {
            if let Some(schema) = response.pointer_mut("/content/text~1event-stream/schema") {
                *schema =
                    reference(if *schema == reference("Event") { "EventFrame" } else { "SessionFrame" });
            }
            if response["description"].is_null() {
                let reason = status.parse().ok().and_then(|status: StatusCode| status.canonical_reason());
                response["description"] = json!(reason.unwrap_or_default());
            }
        }
    }
    let named = document["components"]["schemas"].clone();
    for (name, schema) in fields(&mut document["components"]["schemas"]) {
        if let Some(item) = name.strip_prefix("Page_").filter(|item| named[item].is_object()) {
            schema["properties"]["items"]["items"] = reference(item);
        }
        // A flattened field gives `allOf`, and generators leave out a record that has a union in one.
        if items(&schema["oneOf"]).chain([&*schema]).any(|shape| shape["allOf"].is_array()) {
            *schema = match &shapes(schema, &named)[..] {
                [only] => only.clone(),
                several => json!({"oneOf": several}),
            };
            if let Some(description) = named[name].get("description") {
                schema["description"] = description.clone();
            }
        }
    }
    document["components"]["schemas"]["EventFrame"] = frame(None, "Event");
    document["components"]["schemas"]["SessionFrame"] = json!({"anyOf": [
        frame(None, "TranscriptEntry"),
        frame(Some(&["delta", "thought"]), "Delta"),
        frame(Some(&["subagent"]), "SubagentEntry"),
        frame(Some(&["end"]), "Turn"),
    ]});
    document.to_string().into()
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("{SCHEMAS}{name}")})
}

/// One event of a stream. Without `names` it is a stored record, which has an id and is named after its `type`.
fn frame(names: Option<&[&str]>, payload: &str) -> Value {
    let data = json!({"type": "string", "contentMediaType": "application/json", "contentSchema": reference(payload)});
    let (required, properties) = match names {
        Some(names) => {
            (json!(["event", "data"]), json!({"event": {"type": "string", "enum": names}, "data": data}))
        }
        None => (
            json!(["id", "event", "data"]),
            json!({"id": {"type": "string"}, "event": {"type": "string"}, "data": data}),
        ),
    };
    json!({"type": "object", "required": required, "properties": properties})
}

fn fields(object: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    object.as_object_mut().into_iter().flatten()
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

/// The plain objects, of which a value of `schema` is exactly one.
fn shapes(schema: &Value, named: &Value) -> Vec<Value> {
    if let Some(name) = schema["$ref"].as_str() {
        return shapes(&named[name.trim_start_matches(SCHEMAS)], named);
    }
    if schema["oneOf"].is_array() {
        return items(&schema["oneOf"]).flat_map(|variant| shapes(variant, named)).collect();
    }
    let join = |wholes: Vec<Value>, parts: Vec<Value>| {
        wholes.iter().flat_map(|whole| parts.iter().map(|part| joined(whole.clone(), part))).collect()
    };
    items(&schema["allOf"])
        .map(|part| shapes(part, named))
        .reduce(join)
        .unwrap_or_else(|| vec![schema.clone()])
}

fn joined(mut whole: Value, part: &Value) -> Value {
    let required: Value = items(&whole["required"]).chain(items(&part["required"])).cloned().collect();
    whole["required"] = required;
    for (name, property) in part["properties"].as_object().into_iter().flatten() {
        whole["properties"][name] = property.clone();
    }
    whole
}
