//! A program as one line of text, for profiles, traces and error messages.

use std::fmt;

use super::{Code, Contraction, Id, Program, Sink};

impl Program {
    /// Writes an instruction as a nested call. One that is used again gets a name.
    fn write_term(&self, f: &mut fmt::Formatter<'_>, id: Id, seen: &mut [bool]) -> fmt::Result {
        let instr = &self.instrs[usize::from(id)];
        let name = match &instr.code {
            Code::Load(access) if access.moving.is_empty() => return write!(f, "s{id}"),
            Code::Load(_) | Code::Source { .. } => return write!(f, "v{id}"),
            Code::Constant => return write!(f, "s{id}"),
            Code::Index(_) => return f.write_str("i"),
            Code::Random(_) => return write!(f, "random{id}"),
            Code::Reduce(op, _) => format!("reduce({}) of ", op.name()),
            Code::Contract(Contraction::Fft(passes)) => format!("fourier{}", passes.points()),
            Code::Contract(Contraction::Sort { .. }) => "sort".to_owned(),
            Code::Contract(Contraction::Gemm) => "product".to_owned(),
            Code::Contract(Contraction::SegmentedSum) => "segment".to_owned(),
            Code::Contract(Contraction::SerialSum) => "range".to_owned(),
            Code::Apply(op) => op.name(),
            Code::User(function) => function.name.clone(),
            Code::Carried { .. } => "carried".to_owned(),
            Code::Last(_) => "last".to_owned(),
        };
        if std::mem::replace(&mut seen[usize::from(id)], true) {
            return write!(f, "t{id}");
        }
        let operands = self.instrs.iter().flat_map(|instr| instr.operands()).copied();
        if operands.chain(self.outputs()).filter(|&used| used == id).count() > 1 {
            write!(f, "t{id} = ")?;
        }
        write!(f, "{name}(")?;
        self.write_terms(f, instr.operands(), seen)?;
        f.write_str(")")
    }

    fn write_terms(&self, f: &mut fmt::Formatter<'_>, ids: &[Id], seen: &mut [bool]) -> fmt::Result {
        ids.iter().enumerate().try_for_each(|(n, &id)| {
            f.write_str(if n == 0 { "" } else { ", " })?;
            self.write_term(f, id, seen)
        })
    }

    /// The name of its kernel, and of any kernel template in `kernels/`.
    pub fn name(&self) -> &'static str {
        match self.sink {
            None => match self.contraction() {
                Some((_, Contraction::Gemm, _)) => "product",
                Some((_, Contraction::SegmentedSum | Contraction::SerialSum, _)) => "segments",
                Some((_, Contraction::Fft(_), _)) => "fourier",
                Some((_, Contraction::Sort { .. }, _)) => "sort",
                None if self.reduced().is_empty() => "map",
                None => "reduce",
            },
            Some(Sink::Scan { .. } | Sink::Compact) => "scan",
            Some(Sink::Scatter | Sink::Raise) => "scatter",
            Some(Sink::Count | Sink::Tally) => "count",
            Some(Sink::Distribute(_)) => "distribute",
        }
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seen = &mut vec![false; self.instrs.len()];
        if let Some(sink) = self.sink {
            match sink {
                Sink::Scan { op, .. } => write!(f, "scan({}) of ", op.name()),
                Sink::Distribute(_) => f.write_str("distribute of "),
                _ => write!(f, "{} of ", format!("{sink:?}").to_lowercase()),
            }?;
            self.write_terms(f, &self.values, seen)?;
            f.write_str(if self.stores.is_empty() { "" } else { ", storing " })?;
        }
        self.write_terms(f, &self.outputs().take(self.stores.len()).collect::<Vec<_>>(), seen)?;
        for own in &self.loops {
            f.write_str(", iterating ")?;
            self.write_terms(f, &own.state.iter().map(|&(_, next)| next).collect::<Vec<_>>(), seen)?;
            own.test.map_or(Ok(()), |test| {
                f.write_str(" while ").and_then(|()| self.write_term(f, test, seen))
            })?;
        }
        self.outputs().next().map_or(Ok(()), |id| write!(f, ": {}", self.dtype(id).name()))
    }
}
