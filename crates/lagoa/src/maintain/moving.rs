//! Moving rows on a cluster. Each task moves whole bins, as one machine would.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::execution::TaskContext;
use lagoa_plan::{Node, Operator, Output, Plan};
use lagoa_spark::Env;
use lagoa_sql::ast::Direction;
use lagoa_table::wire::{self, Blob};
use lagoa_table::{DataFile, Error, FieldId, Result};
use serde::{Deserialize, Serialize};

use super::mover::Mover;
use crate::cluster::{Needs, Site, share_out};
use crate::scan::{PackedFiles, Source, to_datafusion};
use crate::write::{PackedSink, Settled};

type Bin = Vec<DataFile>;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PackedMove {
    pub(super) sink: PackedSink,
    pub(super) env: Env,
    pub(super) order: Vec<FieldId>,
    /// Whether each is ascending, and has its NULLs first.
    pub(super) directions: Vec<(bool, bool)>,
}

pub(crate) struct Moving {
    pub(crate) packed: PackedMove,
    source: Arc<Source>,
    /// For each partition. An executor has only its own.
    shares: Vec<Vec<Bin>>,
    site: Option<Site>,
}

impl Moving {
    pub(super) fn plan(packed: PackedMove, source: Arc<Source>, bins: Vec<Bin>, most: usize) -> Plan {
        let tasks = most.min(bins.len());
        let sized = bins.into_iter().map(|bin| (bin.iter().map(DataFile::size).sum(), bin));
        let shares = share_out(sized.map(|(size, bin)| (bin, size)).collect(), tasks);
        Node::leaf(Self { packed, source, shares, site: None }, Arc::new(Schema::empty()), tasks)
    }

    pub(crate) async fn share(&self, partitions: Range<usize>, needs: &mut Needs) -> Result<Blob> {
        self.packed.sink.note(needs);
        let bins = self.shares[partitions].concat();
        let lengths: Vec<_> = bins.iter().map(Vec::len).collect();
        wire::encode(&(lengths, PackedFiles::of(&self.source, &bins.concat(), needs).await?))
    }
}

impl PackedMove {
    pub(crate) fn open(self, share: &[u8], site: &Site) -> Result<Moving> {
        let (lengths, files): (Vec<usize>, PackedFiles) = wire::decode(share)?;
        let (source, files) = files.open(&site.host)?;
        let mut files = files.into_iter();
        let bins = lengths.into_iter().map(|length| files.by_ref().take(length).collect()).collect();
        Ok(Moving { packed: self, source, shares: vec![bins], site: Some(site.clone()) })
    }
}

impl fmt::Display for Moving {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MoveRows: {}", self.source.name)
    }
}

impl Operator for Moving {
    fn execute(self: Arc<Self>, _: &[Plan], _: usize, _: Arc<TaskContext>) -> Output {
        let site = self
            .site
            .clone()
            .ok_or_else(|| to_datafusion(Error::internal("a task's move ran on the client")))?;
        let (PackedMove { sink, env, order, directions }, state) =
            (self.packed.clone(), site.state.as_ref().clone());
        sink.run(site, |sink| async move {
            let directions =
                directions.into_iter().map(|(ascending, nulls_first)| Direction { ascending, nulls_first });
            let directions = directions.collect();
            let mover = Mover { source: self.source.clone(), sink, state, env, order, directions };
            mover.move_all(self.shares.concat()).await.map(|()| Settled::default())
        })
    }
}
