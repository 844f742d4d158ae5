//! An IPv4 or IPv6 address with its prefix, as a number.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use minijinja::Value;

#[derive(Clone, Copy)]
pub struct Network {
    pub address: u128,
    pub prefix: u32,
    /// This is 32 or 128.
    pub bits: u32,
}

impl Network {
    pub fn of(value: &Value) -> Option<Self> {
        let is_readable = value.is_true() && (value.is_integer() || value.as_str().is_some());
        is_readable.then(|| Self::parse(&value.to_string()))?
    }

    /// The address may be one number, and the prefix may be a netmask or its inverse.
    pub fn parse(text: &str) -> Option<Self> {
        let (address, prefix) = text.split_once('/').map_or((text, None), |(a, p)| (a, Some(p)));
        let length = prefix.and_then(|prefix| prefix.parse::<u32>().ok());
        let (address, bits) = match address.parse() {
            Ok(IpAddr::V4(address)) => (address.to_bits().into(), 32),
            Ok(IpAddr::V6(address)) => (address.to_bits(), 128),
            Err(_) => {
                let number: u128 = address.parse().ok()?;
                (number, if number <= u32::MAX.into() && length <= Some(32) { 32 } else { 128 })
            }
        };
        let prefix = match (prefix, length) {
            (None, _) => bits,
            (_, Some(length)) => length,
            (Some(mask), None) => {
                let mask: Ipv4Addr = mask.parse().ok().filter(|_| bits == 32)?;
                let mut forms = [mask.to_bits(), !mask.to_bits()].into_iter();
                forms.find(|it| it.leading_ones() == it.count_ones())?.count_ones()
            }
        };
        (prefix <= bits).then_some(Self { address, prefix, bits })
    }

    pub fn is_v4(self) -> bool {
        self.bits == 32
    }

    pub fn host_bits(self) -> u32 {
        self.bits - self.prefix
    }

    pub fn hostmask(self) -> u128 {
        u128::MAX.checked_shr(128 - self.host_bits()).unwrap_or(0)
    }

    pub fn netmask(self) -> u128 {
        (u128::MAX >> (128 - self.bits)) & !self.hostmask()
    }

    pub fn first(self) -> u128 {
        self.address & !self.hostmask()
    }

    pub fn last(self) -> u128 {
        self.address | self.hostmask()
    }

    /// Returns the first and the last address that a host can have.
    pub fn usable(self) -> Option<(u128, u128)> {
        match self.host_bits() {
            0 => None,
            1 => Some((self.first(), self.last())),
            _ => Some((self.first() + 1, self.last() - 1)),
        }
    }

    pub fn usable_at(self, offset: i128) -> Option<String> {
        let (address, (first, last)) = (self.address.checked_add_signed(offset)?, self.usable()?);
        (first..=last).contains(&address).then(|| self.spell(address))
    }

    /// A negative position counts from the end.
    pub fn nth(self, position: i128) -> Option<String> {
        let address = match position {
            0.. => self.first().checked_add_signed(position)?,
            _ => self.last().checked_add_signed(position + 1)?,
        };
        (self.first()..=self.last()).contains(&address).then(|| self.spell(address))
    }

    pub fn plus(self, amount: i128) -> Option<String> {
        let sum = self.address.checked_add_signed(amount)?;
        (!self.is_v4() || sum <= u32::MAX.into()).then(|| self.spell(sum))
    }

    pub fn contains(self, inner: Self) -> bool {
        self.bits == inner.bits && self.first() <= inner.first() && inner.last() <= self.last()
    }

    /// Whether the address lies in one of these networks, which have spaces between them.
    pub fn is_in(self, networks: &str) -> bool {
        let alone = Self { prefix: self.bits, ..self };
        networks.split_whitespace().filter_map(Self::parse).any(|outer| outer.contains(alone))
    }

    /// Writes a number as an address of this network's version.
    pub fn spell(self, address: u128) -> String {
        match self.is_v4() {
            true => Ipv4Addr::from_bits(address as u32).to_string(),
            false if (0x1_0000..=0xffff_ffff).contains(&address) => {
                format!("::{}", Ipv4Addr::from_bits(address as u32))
            }
            false => Ipv6Addr::from_bits(address).to_string(),
        }
    }

    pub fn with_prefix(self) -> String {
        format!("{}/{}", self.spell(self.address), self.prefix)
    }

    /// Returns the network without the host's part of the address.
    pub fn block(self) -> String {
        Self { address: self.first(), ..self }.with_prefix()
    }
}
