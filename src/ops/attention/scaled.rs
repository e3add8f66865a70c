//! MIOpen's own attention problem. Its factors and its dropout lie in device memory, and it reports the greatest
//! magnitudes, as 8-bit training needs.

use super::pass::{Attention, Dynamic, FACTORS_H};
use super::plan::Places;
use crate::error::Result;
use crate::kernel::TYPES_H;
use crate::ops::common::{formula, Argument, View};
use crate::ops::reduce::{Kernel, Operator};
use crate::runtime::{Buffer, DeviceProperties, Launch, Operation, Plan, Program, Source};
use crate::tensor::DataType;

static SOURCE: Source = Source { name: "attention_factors", parts: &[TYPES_H, FACTORS_H, include_str!("factors.cl")] };

/// Of `AttentionFactors`.
const FACTORS_BYTES: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scaled {
    pub attention: Attention,
    /// DescaleQ, DescaleK, DescaleV, DescaleS and ScaleS.
    pub factors: [Option<Argument>; 5],
    /// The probability, the seed and the offset.
    pub dropout: [Option<Argument>; 3],
}

fn need_one<'a>(numbers: impl IntoIterator<Item = &'a Option<Argument>>, types: &[DataType]) -> Result<()> {
    numbers
        .into_iter()
        .flatten()
        .try_for_each(|it| it.needs_type(types).and_then(|()| it.needs_count(1, "the whole problem")))
}

impl Scaled {
    fn check<'a>(&'a self, floats: impl Iterator<Item = &'a Option<Argument>>) -> Result<()> {
        need_one(self.factors.iter().chain(&self.dropout[..1]).chain(floats), &[DataType::Float])?;
        // MIOpen's own tests describe each as two 32-bit words.
        let is_pair = |it: &&Option<Argument>| {
            it.as_ref().is_some_and(|it| it.data_type() == DataType::Int32 && it.count() == 2 && it.is_packed())
        };
        need_one(self.dropout[1..].iter().filter(|it| !is_pair(it)), &[DataType::Int64, DataType::Int32])
    }

    /// `backward` has DescaleO, DescaleDO, DescaleDS and ScaleDS.
    fn begin<'a>(
        &self,
        device: &'a DeviceProperties,
        backward: Option<&[Option<Argument>]>,
    ) -> (Places<'a>, Dynamic, View) {
        let mut places = Places::new(&self.attention, device);
        let plan = &mut places.repacker.plan;
        let (factors, peaks) = (plan.scratch(FACTORS_BYTES), self.attention.scratch_per_query(plan));
        let numbers = self.factors.iter().chain(&self.dropout).chain(backward.unwrap_or(&[const { None }; 4]));
        let launch = Program::new(&SOURCE).launch("attention_factors", 1, 1).location(factors);
        let launch =
            numbers.map(|it| it.as_ref().map_or(Buffer::Null, |it| it.role.into())).fold(launch, Launch::location);
        let [seed, offset] = [1, 2].map(|index| self.dropout[index].as_ref().map_or(0, |it| it.bytes() as u32 / 4));
        plan.push(launch.value(seed).value(offset).value(u32::from(backward.is_some())).scalar("scale"));
        (places, Dynamic { factors, peaks: peaks.location }, peaks)
    }
}

fn everywhere(number: &Argument) -> View {
    View::new(number.role, DataType::Float, &[0; 4])
}

fn append_peak(plan: &mut Plan, device: &DeviceProperties, lengths: &[usize], of: &View, peak: &Option<Argument>) {
    let kernel = Kernel { operator: Operator::AbsoluteMax, propagates_nan: true, ..Kernel::SUM };
    if let Some(peak) = peak {
        kernel.plan(plan, device, lengths, [of, &everywhere(peak)], |launch| launch.value(1f32).value(0f32));
    }
}

/// An output's peak is taken before its factor.
fn finish(
    plan: &mut Plan,
    device: &DeviceProperties,
    out: &Argument,
    peak: &Option<Argument>,
    factor: &Option<Argument>,
) {
    append_peak(plan, device, out.lengths(), &out.view(), peak);
    let scale =
        |factor| formula::map(device, "a * b", out.lengths(), &[out.view(), out.view(), everywhere(factor)], 0.0);
    plan.launches.extend(factor.as_ref().map(scale));
}

/// Its scalar is `scale`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ScaledForward {
    pub scaled: Scaled,
    pub o: Argument,
    pub factor: Option<Argument>,
    /// M and ZInv.
    pub stats: [Option<Argument>; 2],
    /// Of O and of the softmax.
    pub peaks: [Option<Argument>; 2],
}

impl ScaledForward {
    pub fn checked(self) -> Result<Self> {
        self.scaled.attention.needs_output(&self.o)?;
        self.stats.iter().flatten().try_for_each(|it| self.scaled.attention.needs_statistics(it, 1))?;
        self.scaled.check(self.peaks.iter().chain([&self.factor])).map(|()| self)
    }
}

impl Operation for ScaledForward {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let (attention, (mut places, dynamic, _)) = (&self.scaled.attention, self.scaled.begin(device, None));
        let plan = &mut places.repacker.plan;
        let stats = self
            .stats
            .each_ref()
            .map(|it| it.as_ref().map_or_else(|| attention.scratch_per_query(plan), Argument::view));
        attention.append_forward(&mut places, &self.o, Some(stats.clone()), Some(dynamic));
        let mut plan = places.repacker.finish();
        // A query's greatest weight is the inverse of its sum.
        append_peak(&mut plan, device, &attention.per_query(1), &stats[1], &self.peaks[1]);
        finish(&mut plan, device, &self.o, &self.peaks[0], &self.factor);
        Ok(plan)
    }
}

/// Its scalar is `scale`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ScaledBackward {
    pub scaled: Scaled,
    /// O and dO.
    pub outputs: [Argument; 2],
    pub stats: [Argument; 2],
    pub gradients: [Argument; 3],
    /// DescaleO, DescaleDO, DescaleDS, ScaleDS, and the gradients' own.
    pub factors: [Option<Argument>; 7],
    /// Of the gradients, and of dS.
    pub peaks: [Option<Argument>; 4],
}

impl ScaledBackward {
    pub fn checked(self) -> Result<Self> {
        self.scaled.attention.needs_gradients(&self.outputs, &self.gradients)?;
        self.stats.iter().try_for_each(|it| self.scaled.attention.needs_statistics(it, 1))?;
        self.scaled.check(self.factors.iter().chain(&self.peaks)).map(|()| self)
    }
}

impl Operation for ScaledBackward {
    fn plan(&self, device: &DeviceProperties) -> Result<Plan> {
        let (attention, (mut places, dynamic, peaks)) =
            (&self.scaled.attention, self.scaled.begin(device, Some(&self.factors[..4])));
        attention.append_backward(
            &mut places,
            &self.outputs,
            self.stats.each_ref().map(Argument::view),
            &self.gradients,
            Some(dynamic),
        );
        let mut plan = places.repacker.finish();
        append_peak(
            &mut plan,
            device,
            &attention.per_query(usize::from(!attention.is_empty())),
            &peaks,
            &self.peaks[3],
        );
        for (index, gradient) in self.gradients.iter().enumerate() {
            finish(&mut plan, device, gradient, &self.peaks[index], &self.factors[4 + index]);
        }
        Ok(plan)
    }
}
