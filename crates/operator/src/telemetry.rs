//! Logs, and traces if a collector is named.

use anyhow::{Context, Result, bail};
use opentelemetry::trace::{TraceContextExt, TracerProvider};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer};
use valkey_operator_resources::install::NAME;

use crate::options::{LogFormat, Options};

/// Call it outside the runtime, and shut the provider down at the end to send the last spans.
pub fn start(options: &Options) -> Option<SdkTracerProvider> {
    let logs = match options.log_format {
        LogFormat::Json => tracing_subscriber::fmt::layer()
            .json()
            .flatten_event(true)
            .with_span_list(false)
            .boxed(),
        LogFormat::Text => tracing_subscriber::fmt::layer().with_ansi(false).boxed(),
    };
    let provider = provider();
    let traces = provider.iter().flatten().next().map(|provider| {
        let is_ours = |metadata: &tracing::Metadata<'_>| {
            metadata.target().starts_with("valkey_operator")
                && (metadata.is_span() || *metadata.level() <= tracing::Level::INFO)
        };
        tracing_opentelemetry::layer()
            .with_tracer(provider.tracer(NAME))
            .with_threads(false)
            .with_location(false)
            .with_filter(filter_fn(is_ours))
    });
    tracing_subscriber::registry()
        .with(logs.with_filter(EnvFilter::new(&options.log_filter)))
        .with(traces)
        .init();
    provider.inspect_err(|error| tracing::warn!("no traces are sent: {error:#}")).ok().flatten()
}

/// The SDK reads the other `OTEL_*` variables itself.
fn provider() -> Result<Option<SdkTracerProvider>> {
    let variable =
        |name: &str| std::env::var(format!("OTEL_{name}")).ok().filter(|value| !value.is_empty());
    let of_traces = |name: &str| {
        variable(&format!("EXPORTER_OTLP_TRACES_{name}"))
            .or_else(|| variable(&format!("EXPORTER_OTLP_{name}")))
    };
    let is_off = variable("SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
        || variable("TRACES_EXPORTER").as_deref() == Some("none");
    if is_off || of_traces("ENDPOINT").is_none() {
        return Ok(None);
    }
    if let Some(protocol) = of_traces("PROTOCOL").filter(|protocol| protocol != "http/protobuf") {
        bail!(
            "the OTLP protocol {protocol} is not offered; use http/protobuf, which collectors serve on port 4318"
        );
    }
    // The image has no CA bundle of its own.
    let mut roots: Vec<_> = webpki_root_certs::TLS_SERVER_ROOT_CERTS
        .iter()
        .map(|root| reqwest::Certificate::from_der(root))
        .collect::<Result<_, _>>()?;
    if let Some(path) = of_traces("CERTIFICATE") {
        roots.extend(reqwest::Certificate::from_pem_bundle(&std::fs::read(&path).context(path)?)?);
    }
    let timeout = std::time::Duration::from_millis(
        of_traces("TIMEOUT").and_then(|text| text.parse().ok()).unwrap_or(10_000),
    );
    let client =
        reqwest::blocking::Client::builder().tls_certs_only(roots).timeout(timeout).build()?;
    let exporter = SpanExporter::builder().with_http().with_http_client(client).build()?;
    let is_named = variable("SERVICE_NAME").is_some()
        || variable("RESOURCE_ATTRIBUTES").is_some_and(|list| list.contains("service.name="));
    let resource =
        if is_named { Resource::builder() } else { Resource::builder().with_service_name(NAME) };
    Ok(Some(
        SdkTracerProvider::builder()
            .with_batch_exporter(exporter)
            .with_resource(resource.build())
            .build(),
    ))
}

/// Fills in the span's field `trace_id`, which every log line inside it then has.
pub fn with_trace_id(span: Span) -> Span {
    let context = span.context().span().span_context().clone();
    if context.is_sampled() {
        span.record("trace_id", context.trace_id().to_string());
    }
    span
}
