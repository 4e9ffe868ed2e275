//! Parameters, positions, loads and stores in C.

use super::body::{Writer, put};
use crate::dtype::DType;
use crate::ir::schedule::Fit;
use crate::ir::{Access, Axes, Code, Id, Op, PACK_BYTES, Sweep};

/// An unsigned type that covers `lanes` elements.
pub(super) fn pack_type(dtype: DType, lanes: usize) -> String {
    match dtype.size() * lanes {
        1 => "uchar".to_owned(),
        2 => "ushort".to_owned(),
        4 => "uint".to_owned(),
        bytes => format!("uint{}", bytes / 4),
    }
}

/// The lanes of an access that are neighbours in memory, as a union of elements and packs.
struct Run {
    /// Those with a step of 1. A window has two.
    axes: Axes,
    /// Elements in a pack, and packs in the run.
    pack: usize,
    packs: usize,
}

impl Writer<'_> {
    /// The type and name of each parameter, in the order of a launch's inputs, stores and extents.
    pub fn parameters(&self) -> Vec<(String, String)> {
        let mut all = Vec::new();
        let mut add = |name: String, pointer: Option<String>, words: Vec<String>| {
            all.extend(pointer.map(|element| (format!("global {element} *"), name.clone())));
            all.extend(words.into_iter().map(|word| ("long ".to_owned(), format!("{name}{word}"))));
        };
        let words = |access: Access| {
            let steps = access.strided().map(|axis| format!("_step{axis}"));
            access.is_shifted.then(|| "_at".to_owned()).into_iter().chain(steps).collect::<Vec<_>>()
        };
        let mut constants = Vec::new();
        for (id, instr) in self.program.instrs.iter().enumerate() {
            let (name, pointer) = (format!("in{id}"), Some(format!("const {}", instr.dtype.c_name())));
            match instr.code {
                Code::Load(Access { twin: Some(_), .. }) => {}
                Code::Load(access) => add(name, pointer, words(access)),
                Code::Index(access) => add(name, None, words(access)),
                Code::Random(access) => add(name, None, [words(access), vec!["_seed".to_owned()]].concat()),
                Code::Source { .. } => {
                    add(name, pointer, ["_at", "_step", "_len"].map(str::to_owned).to_vec())
                }
                Code::Constant => constants.push((format!("{} ", instr.dtype.c_name()), format!("x{id}"))),
                _ => {}
            }
        }
        for (n, store) in self.program.stores.iter().enumerate() {
            add(
                format!("out{n}"),
                Some(self.program.dtype(store.value).c_name().to_owned()),
                words(store.access),
            );
        }
        add("n".to_owned(), None, (0..self.program.axes.len()).map(|axis| axis.to_string()).collect());
        [all, constants].concat()
    }

    /// How far apart an axis's lanes lie.
    pub fn spacing(&self, axis: usize) -> usize {
        if self.schedule.is_spaced { self.schedule.items(axis) } else { 1 }
    }

    /// The position in the current lanes, but for the first lane along `firsts`, computed as a `kind`.
    fn position(&self, name: &str, access: Access, firsts: Axes, kind: &str) -> String {
        let term = |axis: usize| {
            let index = match self.spacing(axis) {
                _ if self.lanes[axis] == 1 || firsts.has(axis) => format!("i{axis}"),
                1 => format!("(i{axis} + k{axis})"),
                spacing => format!("(i{axis} + k{axis} * {spacing})"),
            };
            if access.unit.has(axis) { index } else { format!("{index} * ({kind}){name}_step{axis}") }
        };
        let terms: Vec<_> = access
            .is_shifted
            .then(|| format!("({kind}){name}_at"))
            .into_iter()
            .chain(access.moving.map(term))
            .collect();
        if terms.is_empty() { "0".to_owned() } else { terms.join(" + ") }
    }

    /// A GPU reaches memory speed only with wide accesses. A CPU's compiler finds its own.
    fn run_of(&self, access: Access, dtype: DType) -> Option<Run> {
        let lanes = access.unit.map(|axis| if self.spacing(axis) == 1 { self.lanes[axis] } else { 1 });
        let pack = (1 << lanes.clone().map(usize::trailing_zeros).min()?).min(PACK_BYTES / dtype.size());
        let len = lanes.map(|lanes| lanes - 1).sum::<usize>() + 1;
        let can_pack = self.schedule.group > 1 && pack > 1 && (len % pack == 0 || access.is_padded);
        can_pack.then_some(Run { axes: access.unit, pack, packs: len.div_ceil(pack) })
    }

    /// Declares the unions for an access, and gives the name of the current one and of its current element.
    fn declare_run(&mut self, name: &str, access: Access, dtype: DType, run: &Run) -> (String, String) {
        let (others, Run { pack, packs, .. }) = (access.moving - run.axes, run);
        let (element, bits) = (dtype.c_name(), pack_type(dtype, *pack));
        put!(
            self,
            "union {{ {element} lane[{}]; {bits} bits[{packs}]; }} {name}_pack{};",
            pack * packs,
            self.sizes(others)
        );
        let union = format!("{name}_pack{}", self.subscripts(others));
        let lane: Vec<_> = run.axes.map(|axis| format!("k{axis}")).collect();
        (union.clone(), format!("{union}.lane[{}]", lane.join(" + ")))
    }

    /// Whether it is a sparse matrix's, which should leave the cache to what its columns look up.
    fn is_read_once(&self, access: Access) -> bool {
        let Some((_, Sweep::Segment, swept)) = self.program.sweep() else { return false };
        access.moving.has(swept)
            && self.program.parallel().count() == 1
            && self.program.uses(|instr| instr.code == Code::Apply(Op::Gather))
    }

    pub fn write_load(&mut self, id: Id, access: Access) {
        let (name, dtype) = (format!("in{}", access.twin.unwrap_or(id)), self.program.dtype(id));
        let is_wide = |run: &Run| access.is_padded && run.packs == 1 && run.pack * dtype.size() == PACK_BYTES;
        if let Some(run) = self.run_of(access, dtype).filter(|run| access.is_aligned || is_wide(run)) {
            let (union, lane) = self.declare_run(&format!("in{id}"), access, dtype, &run);
            let (each, first) =
                (self.each(access.moving - run.axes), self.position(&name, access, run.axes, "Index"));
            for n in 0..run.packs {
                let pack = match access.is_aligned {
                    true => {
                        format!("((global const {} *)({name} + ({first})))[{n}]", pack_type(dtype, run.pack))
                    }
                    false => format!("load_unaligned({name}, {first}, {})", dtype.size()),
                };
                put!(self, "{each}{union}.bits[{n}] = {pack};");
            }
            self.lane_names[usize::from(id)] = lane;
            return;
        }
        self.declare(id);
        let mut element = format!("{name}[{}]", self.position(&name, access, Axes::NONE, "Index"));
        if self.is_read_once(access) && matches!(dtype.size(), 4 | 8) {
            element = format!("READ_ONCE({}, {}, {element})", dtype.c_name(), 8 * dtype.size());
        }
        put!(self, "{}{} = {element};", self.each(access.moving), self.name(id));
        if let [axis] = self.dimensions(access.moving)[..]
            && self.schedule.group == 1
            && access.unit.has(axis)
            && access.moving.into_iter().next_back() == Some(axis)
        {
            put!(
                self,
                "PREFETCH({name} + ({}), {});",
                self.position(&name, access, access.moving, "Index"),
                self.lanes[axis]
            );
        }
    }

    /// Its lanes get no array, so that a compiler sees that a lookup with them reads neighbours.
    pub fn write_index(&mut self, id: Id, access: Access) {
        let position = self.position(&format!("in{id}"), access, Axes::NONE, "ulong");
        if self.has_lanes(access.moving) {
            self.lane_names[usize::from(id)] = format!("(ulong)({position})");
        } else {
            put!(self, "const ulong x{id} = {position};");
        }
    }

    /// One call draws all the lanes of an axis, as neighbours share a block of the generator.
    pub fn write_draw(&mut self, id: Id, access: Access) {
        self.declare(id);
        let (name, element) = (format!("in{id}"), self.program.dtype(id).c_name());
        let (place, lanes, step, along) = match self.dimensions(access.moving).pop() {
            None => (format!("&x{id}"), 1, "1".to_owned(), Axes::NONE),
            Some(axis) => {
                let step = if access.unit.has(axis) { "1".to_owned() } else { format!("{name}_step{axis}") };
                let place = format!("x{id}_lanes{}", self.subscripts(access.moving - Axes::one(axis)));
                (place, self.lanes[axis], format!("(ulong){} * {step}", self.spacing(axis)), Axes::one(axis))
            }
        };
        let (each, first) = (self.each(access.moving - along), self.position(&name, access, along, "ulong"));
        let offset: String =
            self.program.instr(id).operands().iter().map(|offset| format!(" + x{offset}")).collect();
        put!(self, "{each}draw_{element}({place}, {lanes}, {first}{offset}, {step}, {name}_seed);");
    }

    pub fn write_store(&mut self, n: usize) {
        let (store, name) = (self.program.stores[n], format!("out{n}"));
        let (access, dtype, value) = (store.access, self.program.dtype(store.value), self.name(store.value));
        // Outside the loops, a whole team has the same values.
        let is_shared = self.schedule.team > 1 && !access.moving.meets(self.schedule.loops(self.program));
        // And a scalar's are the same in every cell.
        let cells = if access.moving.is_empty() { self.program.parallel() } else { Axes::NONE };
        let firsts = is_shared
            .then(|| "is_live && member == 0".to_owned())
            .into_iter()
            .chain(cells.map(|axis| format!("i{axis} == 0")));
        let condition = firsts.reduce(|all, next| format!("{all} && {next}"));
        put!(self, "{}{{", condition.map(|condition| format!("if ({condition}) ")).unwrap_or_default());
        // An axis of one element need not move, and its lanes are then alike.
        let axes = access.moving | self.varies(store.value);
        let one_by_one = format!(
            "{}{name}[{}] = {value};",
            self.each(axes),
            self.position(&name, access, Axes::NONE, "Index")
        );
        let is_line = access.moving == access.unit
            && access.unit.into_iter().all(|axis| self.schedule.shares[axis].fit != Fit::Whole);
        match self.run_of(access, dtype).filter(|run| run.axes.count() == 1 && (access.is_aligned || is_line))
        {
            Some(run) => {
                let (union, lane) = self.declare_run(&name, access, dtype, &run);
                put!(self, "{}{lane} = {value};", self.each(axes));
                if !access.is_aligned {
                    put!(self, "if ({name}_at % {} != 0) {{", run.pack);
                    put!(self, "{one_by_one}");
                    put!(self, "}} else {{");
                }
                let (each, first) =
                    (self.each(access.moving - run.axes), self.position(&name, access, run.axes, "Index"));
                for n in 0..run.packs {
                    put!(
                        self,
                        "{each}((global {} *)({name} + ({first})))[{n}] = {union}.bits[{n}];",
                        pack_type(dtype, run.pack)
                    );
                }
                if !access.is_aligned {
                    put!(self, "}}");
                }
            }
            None => put!(self, "{one_by_one}"),
        }
        put!(self, "}}");
    }
}
