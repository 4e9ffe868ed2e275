//! Reads NumPy's subscripts, such as `bij,bjk->bik`.

use crate::error::{Error, Result, ensure, error};
use crate::shape::{MAX_RANK, Shape};

/// No sound text is longer.
const MAX_CHARACTERS: usize = 4096;

/// The labels of the axes that `...` stands for start here, from the last of those axes. Letters come before.
const UNNAMED: u8 = 52;

/// A label for each axis of each operand, and of the result.
pub(super) struct Subscripts {
    pub inputs: Vec<Vec<u8>>,
    pub output: Vec<u8>,
}

/// The part of the text for one array. Each item has the position of its character.
#[derive(Default)]
struct Group {
    start: usize,
    letters: Vec<(u8, usize)>,
    /// How many letters stand before any `...`.
    dots: Option<usize>,
}

impl Group {
    fn labels(&self, unnamed: usize) -> Vec<u8> {
        let mut labels: Vec<_> = self.letters.iter().map(|&(label, _)| label).collect();
        let place = self.dots.unwrap_or(0);
        labels.splice(place..place, (0..unnamed as u8).rev().map(|n| UNNAMED + n));
        labels
    }
}

/// How a message names a label.
pub(super) fn name(label: u8) -> String {
    ('A'..='Z').chain('a'..='z').nth(label.into()).map_or("...".to_owned(), String::from)
}

struct Text(Vec<char>);

impl Text {
    fn mistake(&self, position: usize, reason: &str) -> Error {
        let line: String =
            self.0.iter().map(|&letter| if letter.is_control() { ' ' } else { letter }).collect();
        let pointer = " ".repeat(position);
        error!(
            InvalidInput,
            "cannot read the subscripts at position {position}: {reason}\n{line}\n{pointer}^"
        )
    }

    /// The operands' groups, and any after the arrow.
    fn groups(&self) -> Result<(Vec<Group>, Option<Group>)> {
        let (mut groups, mut has_arrow, mut position) = (vec![Group::default()], false, 0);
        while position < self.0.len() {
            let group = groups.last_mut().expect("there is a group");
            let mistake = |reason: &str| Err(self.mistake(position, reason));
            position += match self.0[position..] {
                [letter, ..] if letter.is_ascii_alphabetic() => {
                    let first = if letter.is_ascii_uppercase() { b'A' } else { b'a' - 26 };
                    group.letters.push((letter as u8 - first, position));
                    1
                }
                ['.', '.', '.', ..] if group.dots.is_some() => {
                    return mistake("an array has at most one \"...\"");
                }
                ['.', '.', '.', ..] => {
                    group.dots = Some(group.letters.len());
                    3
                }
                ['.', ..] => return mistake("a '.' must be part of \"...\""),
                [',', ..] | ['-', '>', ..] if has_arrow => return mistake("there is only one result"),
                [',', ..] | ['-', '>', ..] => {
                    has_arrow = self.0[position] == '-';
                    let len = 1 + usize::from(has_arrow);
                    groups.push(Group { start: position + len, ..Group::default() });
                    len
                }
                [other @ ('-' | '>'), ..] => return mistake(&format!("{other:?} must be part of \"->\"")),
                [space, ..] if space.is_whitespace() => 1,
                _ => return mistake(&format!("{:?} is no letter from a to z or A to Z", self.0[position])),
            };
        }
        let output = groups.pop_if(|_| has_arrow);
        Ok((groups, output))
    }
}

impl Subscripts {
    pub fn new(text: &str, shapes: &[&Shape]) -> Result<Self> {
        let len = text.len();
        ensure!(
            len <= MAX_CHARACTERS,
            InvalidInput,
            "subscripts of {len} bytes are too long: the limit is {MAX_CHARACTERS}"
        );
        let text = Text(text.chars().collect());
        let (groups, output) = text.groups()?;
        if groups.len() != shapes.len() {
            let end = output.as_ref().map_or(text.0.len(), |output| output.start - 2);
            let reason = format!("they are for {} operands, but there are {}", groups.len(), shapes.len());
            return Err(text.mistake(groups.get(shapes.len()).map_or(end, |surplus| surplus.start), &reason));
        }

        let (mut inputs, mut unnamed) = (Vec::new(), 0);
        for (n, (group, shape)) in groups.iter().zip(shapes).enumerate() {
            let named = group.letters.len();
            let rest = shape.rank().checked_sub(named).filter(|&rest| rest == 0 || group.dots.is_some());
            let reason = || format!("they name {named} axes of operand {n}, which has the shape {shape:?}");
            let rest = rest.ok_or_else(|| text.mistake(group.start, &reason()))?;
            inputs.push(group.labels(rest));
            unnamed = unnamed.max(rest);
        }
        let uses = |label: u8| inputs.iter().flatten().filter(|&&used| used == label).count();
        let output = output.unwrap_or_else(|| {
            let letters = (0..UNNAMED).filter(|&label| uses(label) == 1).map(|label| (label, 0)).collect();
            Group { start: text.0.len(), letters, dots: Some(0) }
        });
        for (n, &(label, position)) in output.letters.iter().enumerate() {
            if uses(label) == 0 {
                return Err(text.mistake(position, &format!("no operand has the axis '{}'", name(label))));
            }
            if output.letters[..n].iter().any(|&(earlier, _)| earlier == label) {
                return Err(
                    text.mistake(position, &format!("the result has the axis '{}' twice", name(label)))
                );
            }
        }
        let rank = output.letters.len() + unnamed;
        if unnamed > 0 && output.dots.is_none() {
            return Err(
                text.mistake(output.start, "the result needs \"...\" for the axes that have no letter")
            );
        }
        if rank > MAX_RANK {
            return Err(
                text.mistake(output.start, &format!("the result has {rank} axes: the limit is {MAX_RANK}"))
            );
        }
        Ok(Self { output: output.labels(unnamed), inputs })
    }
}
