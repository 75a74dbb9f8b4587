//! A plan node's metrics as bytes, in Ballista's encoding.

use std::sync::Arc;

use ballista_core::serde::protobuf::{OperatorMetric, OperatorMetricsSet};
use datafusion::physical_plan::metrics::{Metric, MetricsSet};
use lagoa_table::wire::Blob;
use prost_of_plans::Message;

/// A kind of metric that Ballista does not know is left out.
pub fn pack(metrics: &MetricsSet) -> Blob {
    let known = metrics.iter().filter_map(|metric| metric.value().try_into().ok());
    let metrics = known.map(|metric| OperatorMetric { metric: Some(metric), ..Default::default() }).collect();
    OperatorMetricsSet { metrics }.encode_to_vec().into()
}

pub fn add(packed: &[u8], to: &mut MetricsSet) {
    let metrics = OperatorMetricsSet::decode(packed).unwrap_or_default().metrics;
    for value in metrics.into_iter().filter_map(|metric| metric.metric?.try_into().ok()) {
        to.push(Arc::new(Metric::new(value, None)));
    }
}
