use super::tabulate;
use crate::host::Host;
use crate::real::Real;

/// Normalises over groups of `members` elements that lie `step` apart.
#[derive(Clone, Copy)]
pub struct Softmax {
    pub members: usize,
    pub step: usize,
    pub logarithmic: bool,
}

impl Softmax {
    fn group_of(self, index: usize) -> usize {
        index / (self.members * self.step) * self.step + index % self.step
    }

    fn group(self, group: usize) -> impl Iterator<Item = usize> {
        (0..self.members).map(move |member| (group / self.step * self.members + member) * self.step + group % self.step)
    }

    pub fn forward(self, x: &Host) -> impl Fn(usize) -> Real + Sync + '_ {
        let groups = tabulate(x.layout.count() / self.members.max(1), |group| {
            let largest = self.group(group).map(|i| x.get(i)).fold(f64::NEG_INFINITY, f64::max);
            (largest, self.group(group).map(|i| (Real::from(x.get(i)) - largest).exp()).sum::<Real>())
        });
        move |index| {
            let (largest, sum) = groups[self.group_of(index)];
            let x = Real::from(x.get(index));
            // The logarithm may be added to the maximum first, which then rounds at the maximum's size.
            if self.logarithmic {
                x - (largest + sum.ln())
            } else {
                (x - largest).exp() / sum
            }
        }
    }

    pub fn backward<'a>(self, y: &'a Host, dy: &'a Host) -> impl Fn(usize) -> Real + Sync + 'a {
        let term = |i| Real::from(dy.get(i)) * if self.logarithmic { 1.0 } else { y.get(i) };
        let sums = tabulate(y.layout.count() / self.members.max(1), |group| self.group(group).map(term).sum::<Real>());
        move |index| {
            let (y, dy, sum) = (Real::from(y.get(index)), dy.get(index), sums[self.group_of(index)]);
            if self.logarithmic {
                dy - y.exp() * sum
            } else {
                y * (dy - sum)
            }
        }
    }
}
