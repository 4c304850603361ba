//! The laws that the abstract interpreter relies on.

use std::sync::LazyLock;

use proptest::prelude::*;
use uoplift::compiler::lattice::{Range, Symbol};
use uoplift::compiler::trace::{ConstId, Constants, text};
use uoplift::uops::Known;

use crate::ranges::range;

static CONSTANTS: LazyLock<Constants> = LazyLock::new(|| {
    let file = r#"uoplift-trace 1
        const $A = class "A" mutable of type
        const $B = class "B" mutable of type
        const $five = int 5
        const $six = int 6
        const $instance = other "an A"
        const $f = code "f"
        in $f - _NOP"#;
    text::parse(file).unwrap().constants().clone()
});

fn atom() -> BoxedStrategy<Symbol> {
    let classes = vec![Known::Int.into(), Known::Float.into(), ConstId::own(0), ConstId::own(1)];
    let objects = vec![Known::None.into(), ConstId::own(2), ConstId::own(3), ConstId::own(4)];
    prop_oneof![
        Just(Symbol::new_unknown()),
        Just(Symbol::new_bottom()),
        Just(Symbol::new_null()),
        Just(Symbol::new_not_null()),
        prop::sample::select(classes).prop_map(|class| Symbol::new_type(class, &CONSTANTS)),
        prop::sample::select(objects).prop_map(|object| Symbol::new_const(object, &CONSTANTS)),
        range().prop_map(Symbol::new_range),
    ]
    .boxed()
}

fn symbol() -> impl Strategy<Value = Symbol> {
    prop_oneof![atom(), (atom(), atom()).prop_map(|(a, b)| a.join(b)), (atom(), atom()).prop_map(|(a, b)| a.meet(b))]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..crate::seeded() })]

    #[test]
    fn meet_and_join_form_a_lattice(a in symbol(), b in symbol(), c in symbol()) {
        for combine in [Symbol::meet, Symbol::join] {
            prop_assert_eq!(combine(a, a), a);
            prop_assert_eq!(combine(a, b), combine(b, a));
            prop_assert_eq!(combine(combine(a, b), c), combine(a, combine(b, c)));
        }
        prop_assert_eq!(a.meet(a.join(b)), a);
        prop_assert_eq!(a.join(a.meet(b)), a);
    }

    #[test]
    fn the_order_agrees_with_meet_and_join(a in symbol(), b in symbol(), c in symbol()) {
        prop_assert!(Symbol::new_bottom().is_within(a) && a.is_within(Symbol::new_unknown()));
        prop_assert_eq!(a.is_within(b), a.meet(b) == a);
        prop_assert_eq!(a.is_within(b) && b.is_within(a), a == b);
        prop_assert_eq!(a.join(b).is_within(c), a.is_within(c) && b.is_within(c));
        prop_assert_eq!(c.is_within(a.meet(b)), c.is_within(a) && c.is_within(b));
    }

    #[test]
    fn learning_only_narrows_and_forgetting_only_widens(a in symbol()) {
        let changed = |change: &dyn Fn(&mut Symbol)| {
            let mut symbol = a;
            change(&mut symbol);
            symbol
        };
        prop_assert_eq!(changed(&Symbol::set_null), a.meet(Symbol::new_null()));
        prop_assert_eq!(changed(&Symbol::set_not_null), a.meet(Symbol::new_not_null()));
        prop_assert!(changed(&|symbol| symbol.set_type(Known::Int.into(), &CONSTANTS)).is_within(a));
        prop_assert!(changed(&|symbol| symbol.set_const(ConstId::own(2), &CONSTANTS)).is_within(a));
        prop_assert!(a.is_within(changed(&Symbol::forget_version)));
    }

    #[test]
    fn widening_covers_the_join_and_ends(chain in prop::collection::vec(symbol(), 1..60)) {
        let (mut current, mut changes) = (Symbol::new_bottom(), 0);
        for next in chain {
            let widened = current.widen(next);
            prop_assert!(current.join(next).is_within(widened));
            changes += usize::from(std::mem::replace(&mut current, widened) != widened);
        }
        prop_assert!(changes <= 10, "{changes} changes");
    }
}

#[test]
fn a_counter_stops_widening() {
    for stride in [1, -1] {
        let mut range = Range::exactly(1000);
        let mut grow = || {
            let moved = Range::new(range.low().saturating_add(stride), range.high().saturating_add(stride));
            let old = range;
            range = old.widen(moved);
            range == old
        };
        assert!((0..6).any(|_| grow()));
    }
}

#[test]
fn silence_is_not_non_nullness() {
    assert!(!Symbol::new_unknown().is_not_null() && !Symbol::new_unknown().is_null());
    let five = Symbol::new_const(ConstId::own(2), &CONSTANTS);
    assert_eq!(five.constant(), Some(ConstId::own(2)));
    assert_eq!(five.join(Symbol::new_null()).constant(), None);
    assert!(five.meet(Symbol::new_null()).is_bottom());
}
