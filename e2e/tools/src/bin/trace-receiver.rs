//! Takes OTLP over HTTP, and prints a line for each span.

use axum::Router;
use axum::body::Bytes;
use axum::http::StatusCode;
use axum::routing::post;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use prost::Message;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    Ok(axum::serve(
        tokio::net::TcpListener::bind("[::]:4318").await?,
        Router::new().route("/v1/traces", post(receive)),
    )
    .await?)
}

async fn receive(body: Bytes) -> Result<(), StatusCode> {
    for batch in
        ExportTraceServiceRequest::decode(body).map_err(|_| StatusCode::BAD_REQUEST)?.resource_spans
    {
        let service = texts(
            batch
                .resource
                .iter()
                .flat_map(|resource| &resource.attributes)
                .filter(|pair| pair.key == "service.name"),
        );
        for span in batch.scope_spans.into_iter().flat_map(|scope| scope.spans) {
            println!(
                "{} {} {service}{}",
                hex::encode(&span.trace_id),
                span.name,
                texts(span.attributes.iter())
            );
        }
    }
    Ok(())
}

fn texts<'a>(attributes: impl Iterator<Item = &'a KeyValue>) -> String {
    let each = |pair: &KeyValue| match pair.value.as_ref()?.value.as_ref()? {
        Value::StringValue(text) => Some(format!("{}={text} ", pair.key)),
        _ => None,
    };
    attributes.filter_map(each).collect()
}
