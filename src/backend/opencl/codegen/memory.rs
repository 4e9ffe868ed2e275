//! Parameters, positions, loads and stores in C.

use super::body::{Writer, put};
use crate::dtype::DType;
use crate::ir::schedule::Fit;
use crate::ir::{Access, Axes, Code, Contraction, Id, Op, VECTOR_BYTES};

/// An unsigned type that covers `width` elements.
pub(super) fn vector_type(dtype: DType, width: usize) -> String {
    match dtype.size() * width {
        1 => "uchar".to_owned(),
        2 => "ushort".to_owned(),
        4 => "uint".to_owned(),
        bytes => format!("uint{}", bytes / 4),
    }
}

/// The elements of an access that are neighbours in memory, as a union of elements and vectors.
struct Run {
    /// Those with a step of 1. A window has two.
    axes: Axes,
    /// Elements in a vector, and vectors in the run.
    vector_width: usize,
    vectors: usize,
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
                Code::Load(access) => {
                    add(name, pointer.filter(|_| access.first_of_buffer.is_none()), words(access))
                }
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

    /// How far apart an axis's elements lie.
    pub fn spacing(&self, axis: usize) -> usize {
        if self.schedule.loop_nest().is_spaced { self.schedule.items(axis) } else { 1 }
    }

    /// The position in the current elements, but for the first element along `firsts`, computed as a `kind`.
    pub fn position(&self, name: &str, access: Access, firsts: Axes, kind: &str) -> String {
        let term = |axis: usize| {
            let index = match self.spacing(axis) {
                _ if self.widths[axis] == 1 || firsts.has(axis) => format!("i{axis}"),
                1 => format!("(i{axis} + k{axis})"),
                spacing => format!("(i{axis} + k{axis} * {spacing})"),
            };
            let index = match access.offsets.get(axis) {
                Some(&offset) if offset != 0 => format!("({index} + {offset})"),
                _ => index,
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
        let width = access.unit.map(|axis| if self.spacing(axis) == 1 { self.widths[axis] } else { 1 });
        // A window that is unrolled whole starts where the other axis does.
        let is_window = |axis: usize| access.unit.count() > 1 && self.schedule.shares[axis].fit == Fit::Whole;
        let starts = access.unit.zip(width.clone()).filter(|&(axis, _): &(usize, usize)| !is_window(axis));
        let vector_width =
            (1 << starts.map(|(_, width)| width.trailing_zeros()).min()?).min(VECTOR_BYTES / dtype.size());
        let len = width.map(|width| width - 1).sum::<usize>() + 1;
        let is_vectorised =
            !self.schedule.is_for_cpu() && vector_width > 1 && (len % vector_width == 0 || access.is_padded);
        is_vectorised.then_some(Run { axes: access.unit, vector_width, vectors: len.div_ceil(vector_width) })
    }

    /// Declares the unions for an access, and gives the name of the current one and of its current element.
    fn declare_run(&mut self, name: &str, access: Access, dtype: DType, run: &Run) -> (String, String) {
        let (others, Run { vector_width, vectors, .. }) = (access.moving - run.axes, run);
        let (element, bits) = (dtype.c_name(), vector_type(dtype, *vector_width));
        put!(
            self,
            "union {{ {element} element[{}]; {bits} bits[{vectors}]; }} {name}_vector{};",
            vector_width * vectors,
            self.sizes(others)
        );
        let union = format!("{name}_vector{}", self.subscripts(others));
        let current: Vec<_> = run.axes.map(|axis| self.subscript(axis)).collect();
        (union.clone(), format!("{union}.element[{}]", current.join(" + ")))
    }

    /// Whether it is a sparse matrix's, which should leave the cache to what its columns look up.
    fn is_read_once(&self, access: Access) -> bool {
        let Some((_, Contraction::SegmentedSum, contracted)) = self.program.contraction() else {
            return false;
        };
        access.moving.has(contracted)
            && self.program.parallel().count() == 1
            && self.program.uses(|instr| instr.code == Code::Apply(Op::Gather))
    }

    pub fn write_load(&mut self, id: Id, access: Access) {
        let (name, dtype) = (format!("in{}", access.twin.unwrap_or(id)), self.program.dtype(id));
        let buffer = format!("in{}", access.first_of_buffer.unwrap_or(id));
        let is_wide = |run: &Run| {
            access.is_padded && run.vectors == 1 && run.vector_width * dtype.size() == VECTOR_BYTES
        };
        if let Some(run) = self.run_of(access, dtype).filter(|run| access.is_aligned || is_wide(run)) {
            let (union, current) = self.declare_run(&format!("in{id}"), access, dtype, &run);
            let (each, first) =
                (self.each(access.moving - run.axes), self.position(&name, access, run.axes, "Index"));
            for n in 0..run.vectors {
                let vector_width = match access.is_aligned {
                    true => {
                        format!(
                            "((global const {} *)({buffer} + ({first})))[{n}]",
                            vector_type(dtype, run.vector_width)
                        )
                    }
                    false => format!("load_unaligned({buffer}, {first}, {})", dtype.size()),
                };
                put!(self, "{each}{union}.bits[{n}] = {vector_width};");
            }
            self.element_names[usize::from(id)] = current;
            return;
        }
        self.declare(id);
        let mut element = format!("{buffer}[{}]", self.position(&name, access, Axes::NONE, "Index"));
        if self.is_read_once(access) && matches!(dtype.size(), 4 | 8) {
            element = format!("READ_ONCE({}, {}, {element})", dtype.c_name(), 8 * dtype.size());
        }
        put!(self, "{}{} = {element};", self.each(access.moving), self.name(id));
        if let [axis] = self.dimensions(access.moving)[..]
            && self.schedule.is_for_cpu()
            && access.unit.has(axis)
            && access.moving.into_iter().next_back() == Some(axis)
        {
            put!(
                self,
                "PREFETCH({buffer} + ({}), {});",
                self.position(&name, access, access.moving, "Index"),
                self.widths[axis]
            );
        }
    }

    /// An index's elements get no array, so that a compiler sees that a lookup with them reads neighbours.
    pub fn write_index(&mut self, id: Id, access: Access) {
        let position = self.position(&format!("in{id}"), access, Axes::NONE, "ulong");
        if self.is_wide(access.moving) {
            self.element_names[usize::from(id)] = format!("(ulong)({position})");
        } else {
            put!(self, "const ulong x{id} = {position};");
        }
    }

    /// One call draws all the elements of an axis, as neighbours share a block of the generator.
    pub fn write_draw(&mut self, id: Id, access: Access) {
        self.declare(id);
        let (name, element) = (format!("in{id}"), self.program.dtype(id).c_name());
        // In a scan, each step may have a position of its own.
        let axes = self.varies(id);
        let (place, width, step, along) = match self
            .dimensions(axes)
            .pop()
            .filter(|_| !self.is_wide(axes - access.moving))
        {
            None => (format!("&{}", self.name(id)), 1, "1".to_owned(), Axes::NONE),
            Some(axis) => {
                let step = if access.unit.has(axis) { "1".to_owned() } else { format!("{name}_step{axis}") };
                let place = format!("x{id}_elements{}", self.subscripts(axes - Axes::one(axis)));
                (place, self.widths[axis], format!("(ulong){} * {step}", self.spacing(axis)), Axes::one(axis))
            }
        };
        let (each, first) = (self.each(axes - along), self.position(&name, access, along, "ulong"));
        let mut operands = self.program.instr(id).operands().iter().map(|&operand| self.name(operand));
        let offset = operands.next().map_or(String::new(), |offset| format!(" + {offset}"));
        let seed = operands.next().unwrap_or(format!("{name}_seed"));
        put!(self, "{each}draw_{element}({place}, {width}, {first}{offset}, {step}, {seed});");
    }

    pub fn write_store(&mut self, n: usize) {
        self.write_store_of(n, &self.name(self.program.stores[n].value));
    }

    pub fn write_store_of(&mut self, n: usize, value: &str) {
        let (store, name) = (self.program.stores[n], format!("out{n}"));
        let (access, dtype) = (store.access, self.program.dtype(store.value));
        // Outside the loops, all the reducers have the same values.
        let is_shared =
            self.schedule.reducers() > 1 && !access.moving.meets(self.schedule.loops(self.program));
        // And a scalar's are the same in every cell.
        let cells = if access.moving.is_empty() { self.program.parallel() } else { Axes::NONE };
        let firsts = is_shared
            .then(|| "is_live && reducer == 0".to_owned())
            .into_iter()
            .chain(self.schedule.loop_nest().transposes.then(|| "is_live".to_owned()))
            .chain(cells.map(|axis| format!("i{axis} == 0")));
        let condition = firsts.reduce(|all, next| format!("{all} && {next}"));
        put!(self, "{}{{", condition.map(|condition| format!("if ({condition}) ")).unwrap_or_default());
        // An axis of extent 1 need not move, and the elements along it are then alike.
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
                let (union, current) = self.declare_run(&name, access, dtype, &run);
                put!(self, "{}{current} = {value};", self.each(axes));
                if !access.is_aligned {
                    put!(self, "if ({name}_at % {} != 0) {{", run.vector_width);
                    put!(self, "{one_by_one}");
                    put!(self, "}} else {{");
                }
                let (each, first) =
                    (self.each(access.moving - run.axes), self.position(&name, access, run.axes, "Index"));
                for n in 0..run.vectors {
                    put!(
                        self,
                        "{each}((global {} *)({name} + ({first})))[{n}] = {union}.bits[{n}];",
                        vector_type(dtype, run.vector_width)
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
