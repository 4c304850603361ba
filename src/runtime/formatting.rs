//! Formatting ASCII strings and numbers, by `%`, by braces and by a format spec.
//!
//! Each function gives `None` for whatever it does not know, which includes every error.

use arrayvec::ArrayVec;

use crate::cpython::comparison::machine_int;
use crate::cpython::{Float, Int, Obj, Str, operations};
use crate::uops::Known;
use crate::uops::rounding::rounds_to_nearest;

/// A number's characters, which are written from the last to the first.
struct Digits {
    /// Enough for 64 binary digits, or for a float's digits with their separators.
    room: [u8; 64],
    start: usize,
}

impl Digits {
    #[inline(always)]
    fn new() -> Digits {
        Digits { room: [0; _], start: 64 }
    }

    #[inline(always)]
    fn prepend(&mut self, character: u8) {
        self.start -= 1;
        self.room[self.start] = character;
    }

    /// With at least `least` digits.
    #[inline(always)]
    fn prepend_number<const BASE: u64>(&mut self, mut value: u64, least: usize, separator: Option<u8>) {
        let mut count = 0;
        while value != 0 || count < least {
            if let Some(separator) = separator.filter(|_| count > 0 && count % 3 == 0) {
                self.prepend(separator);
            }
            self.prepend(b"0123456789abcdef"[(value % BASE) as usize]);
            (value, count) = (value / BASE, count + 1);
        }
    }

    #[inline(always)]
    fn text(&mut self) -> &mut [u8] {
        &mut self.room[self.start..]
    }
}

/// The text so far.
pub struct Writer {
    text: ArrayVec<u8, 512>,
    /// The length of the longest part that was copied from a string.
    longest_copy: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Spec {
    fill: Option<u8>,
    align: Option<u8>,
    sign: Option<u8>,
    /// The width starts with a zero.
    zero: bool,
    width: usize,
    separator: Option<u8>,
    precision: Option<usize>,
    kind: Option<u8>,
}

/// What is left of a template or a spec.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    #[inline(always)]
    fn take_if(&mut self, test: impl FnOnce(u8) -> bool) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|split| test(*split.0))?;
        self.0 = rest;
        Some(first)
    }

    #[inline(always)]
    fn skip(&mut self, wanted: u8) -> bool {
        self.take_if(|byte| byte == wanted).is_some()
    }

    #[inline(always)]
    fn until(&mut self, is_end: impl Fn(u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.iter().position(|&byte| is_end(byte)).unwrap_or(self.0.len()));
        taken
    }

    /// Up to three digits. Any more are left, and fit nothing that may follow.
    #[inline(always)]
    fn number(&mut self) -> Option<usize> {
        let digits = std::iter::from_fn(|| self.take_if(|byte| byte.is_ascii_digit())).take(3);
        digits.fold(None, |sum, digit| Some(10 * sum.unwrap_or(0) + usize::from(digit - b'0')))
    }
}

impl Spec {
    pub fn decimal(width: usize, zero: bool) -> Spec {
        Spec { width, zero, ..Spec::default() }
    }

    #[inline]
    pub fn parse(text: &[u8]) -> Option<Spec> {
        let is_align = |byte| matches!(byte, b'<' | b'>' | b'^' | b'=');
        let mut reader = Reader(text);
        let fill = reader.take_if(|_| text.get(1).copied().is_some_and(is_align));
        let (align, sign) = (reader.take_if(is_align), reader.take_if(|byte| matches!(byte, b'+' | b'-' | b' ')));
        let (zero, width) = (fill.is_none() && reader.skip(b'0'), reader.number().unwrap_or(0));
        let separator = reader.take_if(|byte| byte == b',' || byte == b'_');
        let precision = if reader.skip(b'.') { Some(reader.number()?) } else { None };
        let kind = reader.take_if(|byte| byte.is_ascii_alphabetic());
        reader.0.is_empty().then_some(Spec { fill, align, sign, zero, width, separator, precision, kind })
    }

    /// What follows a `%` and its key, with the conversion as the kind.
    #[inline(always)]
    fn parse_percent(reader: &mut Reader) -> Option<Spec> {
        let mut spec = Spec::default();
        while let Some(flag) = reader.take_if(|byte| matches!(byte, b'-' | b'+' | b' ' | b'0')) {
            match flag {
                b'-' => spec.align = Some(b'<'),
                b'0' => spec.zero = true,
                _ => spec.sign = spec.sign.max(Some(flag)),
            }
        }
        spec.zero &= spec.align.is_none();
        spec.width = reader.number().unwrap_or(0);
        spec.precision = reader.skip(b'.').then(|| reader.number().unwrap_or(0));
        spec.kind = Some(reader.take_if(|_| true)?);
        Some(spec)
    }
}

/// The whole part of a magnitude and so many decimals, rounded exactly, with a tie going to the even digit.
fn fixed_point(value: f64, decimals: usize) -> Option<(u64, u64)> {
    const FRACTION_BITS: u64 = f64::MANTISSA_DIGITS as u64 - 1;
    let bits = value.abs().to_bits();
    let (exponent, fraction) = (bits >> FRACTION_BITS, bits & ((1 << FRACTION_BITS) - 1));
    // How far the mantissa is to be shifted to the right. Anything that needs 120 is as good as zero.
    let shift =
        (1023 + FRACTION_BITS).checked_sub(exponent).filter(|_| decimals <= 17 && rounds_to_nearest())?.min(120);
    let (mantissa, scale) = (u128::from(fraction | 1 << FRACTION_BITS), 10_u64.pow(decimals as u32));
    let scaled = mantissa * u128::from(scale);
    let (floor, twice_rest) = (scaled >> shift, (scaled & ((1 << shift) - 1)) << 1);
    let rounded = floor + u128::from(twice_rest + (floor & 1) > 1 << shift);
    let whole = (mantissa >> shift) as u64;
    let decimals = (rounded - u128::from(whole) * u128::from(scale)) as u64;
    Some(if decimals == scale { (whole + 1, 0) } else { (whole, decimals) })
}

impl Writer {
    #[inline(always)]
    pub fn new() -> Writer {
        Writer { text: ArrayVec::new_const(), longest_copy: 0 }
    }

    /// The text, unless CPython might give a string that exists already.
    #[inline(always)]
    pub fn finish(&self) -> Option<&[u8]> {
        (self.text.len() > self.longest_copy.max(1)).then_some(&self.text)
    }

    #[inline(always)]
    fn push(&mut self, part: &[u8]) -> Option<()> {
        // Most parts are too short to be worth a call of `memcpy`.
        match part {
            [] => Some(()),
            [single] => self.text.try_push(*single).ok(),
            _ => self.text.try_extend_from_slice(part).ok(),
        }
    }

    #[inline(always)]
    fn copy(&mut self, part: &[u8]) -> Option<()> {
        self.longest_copy = self.longest_copy.max(part.len());
        self.push(part)
    }

    #[inline(always)]
    fn pad(&mut self, sign: Option<u8>, body: &[u8], spec: &Spec, align: u8) -> Option<()> {
        let (sign, fill) = (sign.as_slice(), spec.fill.unwrap_or(if spec.zero { b'0' } else { b' ' }));
        let padding = spec.width.saturating_sub(sign.len() + body.len());
        if padding == 0 {
            return self.push(sign).and_then(|()| self.push(body));
        }
        let [before, between] = match align {
            b'<' => [0, 0],
            b'^' => [padding / 2, 0],
            b'=' => [0, padding],
            _ => [padding, 0],
        };
        let repeat = |writer: &mut Writer, count| (0..count).try_for_each(|_| writer.text.try_push(fill).ok());
        repeat(self, before)?;
        self.push(sign)?;
        repeat(self, between)?;
        self.push(body)?;
        repeat(self, padding - before - between)
    }

    fn text(&mut self, text: &[u8], spec: &Spec) -> Option<()> {
        if spec.sign.or(spec.separator).is_some() || spec.align == Some(b'=') || spec.kind.is_some_and(|it| it != b's')
        {
            return None;
        }
        let text = &text[..spec.precision.unwrap_or(usize::MAX).min(text.len())];
        self.longest_copy = self.longest_copy.max(text.len());
        self.pad(None, text, spec, spec.align.unwrap_or(b'<'))
    }

    #[inline(always)]
    fn number(&mut self, is_negative: bool, digits: &[u8], spec: &Spec) -> Option<()> {
        let align = spec.align.unwrap_or(if spec.zero { b'=' } else { b'>' });
        // Zeros before the digits would get separators too.
        (spec.separator.is_none() || align != b'=').then_some(())?;
        self.pad(if is_negative { Some(b'-') } else { spec.sign.filter(|&sign| sign != b'-') }, digits, spec, align)
    }

    pub fn int(&mut self, value: i64, spec: &Spec) -> Option<()> {
        let (mut digits, magnitude) = (Digits::new(), value.unsigned_abs());
        match (spec.kind, spec.precision, spec.separator) {
            (None | Some(b'd'), None, separator) => digits.prepend_number::<10>(magnitude, 1, separator),
            (Some(b'x' | b'X'), None, None) => digits.prepend_number::<16>(magnitude, 1, None),
            (Some(b'o'), None, None) => digits.prepend_number::<8>(magnitude, 1, None),
            (Some(b'b'), None, None) => digits.prepend_number::<2>(magnitude, 1, None),
            (Some(b'f'), ..) if magnitude >> f64::MANTISSA_DIGITS == 0 => return self.float(value as f64, spec),
            _ => return None,
        }
        if spec.kind == Some(b'X') {
            digits.text().make_ascii_uppercase();
        }
        self.number(value < 0, digits.text(), spec)
    }

    fn float(&mut self, value: f64, spec: &Spec) -> Option<()> {
        let count = spec.kind.filter(|&kind| kind == b'f').and(spec.precision.or(Some(6)))?;
        let ((whole, decimals), mut digits) = (fixed_point(value, count)?, Digits::new());
        digits.prepend_number::<10>(decimals, count, None);
        if count > 0 {
            digits.prepend(b'.');
        }
        digits.prepend_number::<10>(whole, 1, spec.separator);
        self.number(value.is_sign_negative(), digits.text(), spec)
    }

    /// What `format` gives for a spec that is not empty.
    #[inline]
    pub fn value(&mut self, value: Obj, spec: &Spec) -> Option<()> {
        if let Some(text) = value.exactly::<Str>() {
            self.text(text.ascii()?, spec)
        } else if let Some(int) = value.exactly::<Int>() {
            self.int(int.value()?, spec)
        } else {
            self.float(value.exactly::<Float>()?.value(), spec)
        }
    }

    /// What `str` gives for a string or an int, which is most of all formatting.
    #[inline(always)]
    fn plainly(&mut self, value: Obj) -> Option<()> {
        let Some(int) = value.exactly::<Int>() else { return self.copy(value.exactly::<Str>()?.ascii()?) };
        let (int, mut digits) = (machine_int(*int)?, Digits::new());
        digits.prepend_number::<10>(int.unsigned_abs(), 1, None);
        if int < 0 {
            digits.prepend(b'-');
        }
        self.push(digits.text())
    }

    /// Formats what `str` or `repr` gives.
    fn converted(&mut self, value: Obj, is_repr: bool, spec: &Spec) -> Option<()> {
        let mut inner = Writer::new();
        if let Some(text) = value.exactly::<Str>() {
            let text = text.ascii()?;
            if !is_repr {
                return self.text(text, spec);
            }
            text.iter().all(|byte| matches!(byte, b' '..=b'~') && !b"'\\".contains(byte)).then_some(())?;
            [b"'", text, b"'"].into_iter().try_for_each(|part| inner.push(part))?;
        } else if [Known::Float, Known::Bool, Known::NoneType].into_iter().any(|class| value.is_a(class)) {
            return self.text(operations::repr_by_slot(value)?.exactly::<Str>()?.ascii()?, spec);
        } else {
            inner.plainly(value)?;
        }
        self.text(&inner.text, spec)
    }

    /// `next` gives the value for a key, or the next one for a specifier that has none.
    #[inline(always)]
    pub fn percent(&mut self, template: Str, mut next: impl FnMut(Option<&[u8]>) -> Option<Obj>) -> Option<()> {
        let mut reader = Reader(template.ascii()?);
        loop {
            self.copy(reader.until(|byte| byte == b'%'))?;
            if !reader.skip(b'%') {
                return Some(());
            } else if reader.skip(b'%') {
                self.push(b"%")?;
                continue;
            }
            let key = reader.skip(b'(').then(|| reader.until(|byte| byte == b'(' || byte == b')'));
            (key.is_none() || reader.skip(b')')).then_some(())?;
            let value = next(key)?;
            let is_int = value.is_a(Known::Int);
            if reader
                .take_if(|kind| kind == b's' && (is_int || value.is_a(Known::Unicode)) || kind == b'd' && is_int)
                .is_some()
            {
                self.plainly(value)?;
                continue;
            }
            let spec = Spec::parse_percent(&mut reader)?;
            match spec.kind? {
                kind @ (b's' | b'r') => {
                    let align = spec.align.or(Some(b'>'));
                    self.converted(value, kind == b'r', &Spec { align, sign: None, zero: false, kind: None, ..spec })?;
                }
                b'i' => self.int(value.exactly::<Int>()?.value()?, &Spec { kind: None, ..spec })?,
                b'd' | b'x' | b'X' | b'o' | b'f' => self.value(value, &spec)?,
                _ => return None,
            }
        }
    }

    /// `named` gives the value of a keyword argument.
    pub fn braces(&mut self, template: Str, positional: &[Obj], named: impl Fn(&[u8]) -> Option<Obj>) -> Option<()> {
        // Fields are numbered either all by themselves or all by the template.
        let (mut reader, mut unnumbered, mut is_numbered) = (Reader(template.ascii()?), 0, false);
        loop {
            self.copy(reader.until(|byte| byte == b'{' || byte == b'}'))?;
            let Some(brace) = reader.take_if(|_| true) else { return (unnumbered == 0 || !is_numbered).then_some(()) };
            if reader.skip(brace) {
                self.push(&[brace])?;
                continue;
            }
            (brace == b'{').then_some(())?;
            let value = match (reader.number(), reader.until(|byte| !byte.is_ascii_alphanumeric() && byte != b'_')) {
                (Some(index), []) => (is_numbered = true, *positional.get(index)?).1,
                (None, []) => (unnumbered += 1, *positional.get(unnumbered - 1)?).1,
                (None, name) => named(name)?,
                _ => return None,
            };
            if (value.is_a(Known::Int) || value.is_a(Known::Unicode)) && reader.skip(b'}') {
                self.plainly(value)?;
                continue;
            }
            let conversion =
                if reader.skip(b'!') { Some(reader.take_if(|it| it == b's' || it == b'r')?) } else { None };
            let spec = if reader.skip(b':') { reader.until(|byte| byte == b'{' || byte == b'}') } else { &[] };
            reader.skip(b'}').then_some(())?;
            if conversion.is_some() || spec.is_empty() {
                self.converted(value, conversion == Some(b'r'), &Spec::parse(spec)?)?;
            } else {
                self.value(value, &Spec::parse(spec)?)?;
            }
        }
    }
}
