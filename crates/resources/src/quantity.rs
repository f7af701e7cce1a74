/// The whole bytes in a Kubernetes quantity such as `1.5Gi`, `500M` or `1e9`.
pub fn bytes(quantity: &str) -> Option<u64> {
    times(1, quantity)
}

/// The whole part of a quantity's multiple.
pub(crate) fn times(factor: u128, quantity: &str) -> Option<u64> {
    let text = quantity.strip_prefix('+').unwrap_or(quantity);
    let (number, suffix) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;

    let rank = |units: &[&str]| {
        units.iter().zip(0u8..).find_map(|(unit, rank)| (*unit == suffix).then_some(rank))
    };
    let (shift, exponent) = if let Some(rank) = rank(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        (10 * rank, 0)
    } else if let Some(rank) = rank(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        (0, 3 * (i32::from(rank) - 3))
    } else {
        (0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)
    };

    // Scale up before dividing, so that the fraction of `1.5Gi` counts.
    let scaled = digits.checked_mul(factor << shift)?;
    let exponent = exponent.checked_sub(i32::try_from(fraction.len()).ok()?)?;
    let power = 10u128.checked_pow(exponent.unsigned_abs())?;
    u64::try_from(if exponent < 0 { scaled / power } else { scaled.checked_mul(power)? }).ok()
}

#[cfg(test)]
mod tests {
    use super::bytes;

    #[test]
    fn reads_every_form() {
        let forms = [
            ("1.5Gi", 3 << 29),
            ("128Mi", 128 << 20),
            ("500M", 500_000_000),
            ("1e9", 1_000_000_000),
        ];
        for (text, wanted) in forms.into_iter().chain([
            ("+2k", 2000),
            ("1E", 10u64.pow(18)),
            ("2500m", 2),
            (".5Ki", 512),
        ]) {
            assert_eq!(bytes(text), Some(wanted), "{text}");
        }
    }

    #[test]
    fn refuses_what_kubernetes_refuses() {
        for text in ["", "Gi", "1gb", "1GB", "1 Gi", "-1", "1.2.3", "1K", "99Ei"] {
            assert_eq!(bytes(text), None, "{text}");
        }
    }

    proptest::proptest! {
        #[test]
        fn never_panics(text in "[0-9.]{0,45}[eEKMGi+-]{0,2}[0-9]{0,11}") {
            let _ = bytes(&text);
        }
    }
}
