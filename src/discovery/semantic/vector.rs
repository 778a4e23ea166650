//! A direction in the model's space, at one byte a dimension.

pub const DIMENSIONS: usize = 384;
/// A unit vector of this model stays within ±0.5 in each dimension.
const SCALE: f32 = 254.0;

#[derive(Clone, Debug, PartialEq)]
pub struct Vector(pub [i8; DIMENSIONS]);

impl Vector {
    /// The direction of the sum of `rows`, each of which has `DIMENSIONS` values.
    pub fn of_sum<'a, T: Copy + Into<f32> + 'a>(rows: impl IntoIterator<Item = &'a [T]>) -> Self {
        let mut sum = [0.0; DIMENSIONS];
        for row in rows {
            sum.iter_mut().zip(row).for_each(|(total, &value)| *total += value.into());
        }
        let length = sum.iter().map(|value| value * value).sum::<f32>().sqrt();
        Self(sum.map(|value| (value / length * SCALE).round() as i8))
    }

    /// The cosine of the angle between the two.
    pub fn similarity(&self, other: &Self) -> f32 {
        let products = self.0.iter().zip(&other.0).map(|(&a, &b)| i32::from(a) * i32::from(b));
        products.sum::<i32>() as f32 / (SCALE * SCALE)
    }
}
