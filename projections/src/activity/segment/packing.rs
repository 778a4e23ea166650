//! A list of numbers in few bytes: the lowest, then each one's distance from it, as narrow as will do.
//! If most are the lowest, only the others are listed, each after its index.

/// In the first byte, beside the width.
const SPARSE: u8 = 0x80;
const INDEX_BYTES: usize = size_of::<u16>();

/// Calls a function that is compiled for each width, so that its loop is tight.
macro_rules! by_width {
    ($width:expr, $function:ident($($argument:expr),*)) => {
        match $width {
            1 => $function::<1>($($argument),*),
            2 => $function::<2>($($argument),*),
            4 => $function::<4>($($argument),*),
            _ => $function::<8>($($argument),*),
        }
    };
}

/// There must be no more numbers than a `u16` counts.
pub fn pack(numbers: &[i64]) -> Vec<u8> {
    let lowest = numbers.iter().copied().min().unwrap_or(0);
    let (bits, others) = numbers.iter().fold((0, 0), |(bits, others), &number| {
        (bits | number.abs_diff(lowest), others + usize::from(number != lowest))
    });
    let width = (bits.max(1).ilog2() as usize / 8 + 1).next_power_of_two();
    let is_sparse = others * (INDEX_BYTES + width) < numbers.len() * width;
    let mut bytes = vec![width as u8 | if is_sparse { SPARSE } else { 0 }];
    bytes.extend(lowest.to_le_bytes());
    by_width!(width, write(numbers, lowest, is_sparse, &mut bytes));
    bytes
}

fn write<const WIDTH: usize>(numbers: &[i64], lowest: i64, is_sparse: bool, bytes: &mut Vec<u8>) {
    let distance = |number: i64| number.abs_diff(lowest).to_le_bytes();
    if is_sparse {
        for (index, &number) in numbers.iter().enumerate().filter(|(_, number)| **number != lowest) {
            bytes.extend((index as u16).to_le_bytes());
            bytes.extend_from_slice(&distance(number)[..WIDTH]);
        }
        return;
    }
    let start = bytes.len();
    bytes.resize(start + numbers.len() * WIDTH, 0);
    for (place, &number) in bytes[start..].as_chunks_mut::<WIDTH>().0.iter_mut().zip(numbers) {
        place.copy_from_slice(&distance(number)[..WIDTH]);
    }
}

/// `None` if the bytes are not `count` packed numbers.
pub fn unpack(bytes: &[u8], count: u16) -> Option<Vec<i64>> {
    let (&form, bytes) = bytes.split_first()?;
    let (lowest, bytes) = bytes.split_first_chunk()?;
    by_width!(form & !SPARSE, read(bytes, i64::from_le_bytes(*lowest), form & SPARSE != 0, count.into()))
}

fn read<const WIDTH: usize>(bytes: &[u8], lowest: i64, is_sparse: bool, count: usize) -> Option<Vec<i64>> {
    let number = |distance: &[u8; WIDTH]| {
        let mut wide = [0; 8];
        wide[..WIDTH].copy_from_slice(distance);
        lowest.wrapping_add(i64::from_le_bytes(wide))
    };
    if !is_sparse {
        return (bytes.len() == count * WIDTH).then(|| bytes.as_chunks().0.iter().map(number).collect());
    }
    let mut numbers = vec![lowest; count];
    for entry in bytes.chunks(INDEX_BYTES + WIDTH) {
        let (index, distance) = entry.split_first_chunk()?;
        *numbers.get_mut(usize::from(u16::from_le_bytes(*index)))? = number(distance.try_into().ok()?);
    }
    Some(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_numbers_come_back_and_cut_bytes_are_refused() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (base, shift, rarity) = (random.i64(..), random.u32(..64), random.u8(1..9));
            let mut number = || match random.u8(..rarity) {
                0 => base.wrapping_add_unsigned(random.u64(..) >> shift),
                _ => base,
            };
            let numbers = Vec::from_iter((0..shift * 3).map(|_| number()));
            let (bytes, count) = (pack(&numbers), numbers.len() as u16);
            assert_eq!(unpack(&bytes[..bytes.len() - 1], count), None);
            assert_eq!(unpack(&bytes, count), Some(numbers));
        }
        assert_eq!([pack(&[7; 999]).len(), pack(&Vec::from_iter(300..500)).len()], [9, 209]);
    }
}
