//! Shorthand for the Cranelift instructions that regions and stubs are made of.

use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::types::{F64X2, I64, Type};
use cranelift_codegen::ir::{
    AbiParam, Block, ExtFuncData, ExternalName, FuncRef, Function, InstBuilder, InstructionData, MemFlagsData, SigRef,
    Signature, UserExternalName, Value,
};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_frontend::{FuncInstBuilder, FunctionBuilder, FunctionBuilderContext};
use smallvec::SmallVec;

use super::single_pass::Bump;
use super::target::has_unordered_comparisons;
use super::{Addresses, Stub, Symbol};
use crate::compiler::ir::Number;
use crate::layout::{Key, Layout};

pub const TRUSTED: MemFlagsData = MemFlagsData::trusted();

/// The low bits of an int's tag: 0 if it is positive, 1 if zero, 2 if negative.
const SIGN_MASK: i64 = 3;

/// A base and an offset from it.
#[derive(Clone, Copy)]
pub struct Address(pub Value, pub i32);

pub struct Emitter<'a> {
    pub builder: FunctionBuilder<'a>,
    pub layout: &'static Layout,
    addresses: &'a dyn Addresses,
    isa: &'a dyn TargetIsa,
    signatures: Vec<(Shape, SigRef)>,
    /// Those that have been used, if the code is for the single pass.
    intrinsics: Option<&'a mut Vec<Bump>>,
}

/// What tells signatures apart.
#[derive(PartialEq)]
struct Shape(CallConv, SmallVec<[Type; 8]>, SmallVec<[Type; 2]>);

impl Shape {
    fn signature(&self) -> Signature {
        let Shape(convention, params, results) = self;
        let mut signature = Signature::new(*convention);
        // C expects a bool to be extended.
        let param = |&ty: &Type| if ty.bits() < 32 { AbiParam::new(ty).uext() } else { AbiParam::new(ty) };
        signature.params.extend(params.iter().map(param));
        signature.returns.extend(results.iter().copied().map(AbiParam::new));
        signature
    }
}

impl<'a> Emitter<'a> {
    pub fn new(
        function: &'a mut Function,
        context: &'a mut FunctionBuilderContext,
        isa: &'a dyn TargetIsa,
        layout: &'static Layout,
        addresses: &'a dyn Addresses,
    ) -> Self {
        Emitter {
            builder: FunctionBuilder::new(function, context),
            layout,
            addresses,
            isa,
            signatures: Vec::new(),
            intrinsics: None,
        }
    }

    /// Makes code that only the single pass understands, and which calls no part.
    pub fn with_intrinsics(self, intrinsics: &'a mut Vec<Bump>) -> Self {
        Emitter { intrinsics: Some(intrinsics), ..self }
    }

    pub fn c_convention(&self) -> CallConv {
        self.isa.default_call_conv()
    }

    /// Starts a function of words, and gives its parameters.
    pub fn begin<const N: usize>(&mut self, convention: CallConv, result: Option<Type>) -> [Value; N] {
        self.builder.func.signature =
            Shape(convention, [I64; N].into_iter().collect(), result.into_iter().collect()).signature();
        let entry = self.block();
        self.builder.append_block_params_for_function_params(entry);
        self.switch(entry);
        std::array::from_fn(|index| self.builder.block_params(entry)[index])
    }

    pub fn finish(mut self) {
        self.builder.seal_all_blocks();
        self.builder.finalize(self.isa.frontend_config());
    }

    pub fn ins(&mut self) -> FuncInstBuilder<'_, 'a> {
        self.builder.ins()
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.builder.func.dfg.value_type(value)
    }

    pub fn c(&self, key: Key) -> i64 {
        self.layout.get(key)
    }

    pub fn word(&mut self, value: i64) -> Value {
        self.ins().iconst(I64, value)
    }

    /// From the constant pool, where Cranelift would go through an integer register.
    pub fn float(&mut self, value: f64) -> Value {
        if value.to_bits() == 0 {
            return self.ins().f64const(value);
        }
        let lanes = self.builder.func.dfg.constants.insert([value.to_le_bytes(); 2].as_flattened().into());
        let vector = self.ins().vconst(F64X2, lanes);
        self.ins().extractlane(vector, 0)
    }

    pub fn address_of(&self, symbol: Symbol) -> i64 {
        self.addresses.address(symbol) as i64
    }

    pub fn symbol(&mut self, symbol: Symbol) -> Value {
        self.word(self.address_of(symbol))
    }

    pub fn member(&self, base: Value, member: Key) -> Address {
        Address(base, self.c(member) as i32)
    }

    pub fn load(&mut self, ty: Type, Address(base, offset): Address) -> Value {
        self.ins().load(ty, TRUSTED, base, offset)
    }

    pub fn store(&mut self, Address(base, offset): Address, value: Value) {
        self.ins().store(TRUSTED, value, base, offset);
    }

    /// Loads a member that is a word.
    pub fn get(&mut self, base: Value, member: Key) -> Value {
        self.load(I64, self.member(base, member))
    }

    pub fn set(&mut self, base: Value, member: Key, value: Value) {
        self.store(self.member(base, member), value);
    }

    pub fn set_word(&mut self, base: Value, member: Key, value: i64) {
        let value = self.word(value);
        self.set(base, member, value);
    }

    /// Adds to a counter in memory. The sum that it gives is good only for a branch that follows at once.
    pub fn bump(&mut self, ty: Type, Address(base, offset): Address, amount: i64) -> Value {
        self.emit_bump(base, Bump { ty, offset, amount: amount as i32, spares_negative: false })
    }

    /// The same for 1 or -1, but a counter that is negative stays as it is.
    pub fn bump_unless_negative(&mut self, ty: Type, Address(base, offset): Address, amount: i64) -> Value {
        self.emit_bump(base, Bump { ty, offset, amount: amount as i32, spares_negative: true })
    }

    fn emit_bump(&mut self, base: Value, bump: Bump) -> Value {
        if let Some(callee) = self.intrinsic(bump) {
            let call = self.ins().call(callee, &[base]);
            return self.builder.inst_results(call)[0];
        }
        let (address, sign) = (Address(base, bump.offset), i64::from(bump.ty.bits() - 1));
        let mut count = self.load(bump.ty, address);
        if bump.spares_negative {
            let ins = self.ins();
            let cancel = if bump.amount > 0 { ins.sshr_imm_u(count, sign) } else { ins.ushr_imm_u(count, sign) };
            count = self.ins().iadd(count, cancel);
        }
        let sum = self.ins().iadd_imm_s(count, i64::from(bump.amount));
        self.store(address, sum);
        sum
    }

    fn intrinsic(&mut self, bump: Bump) -> Option<FuncRef> {
        let known = self.intrinsics.as_mut()?;
        if let Some(index) = known.iter().position(|&other| other == bump) {
            return Some(FuncRef::from_u32(index as u32));
        }
        known.push(bump);
        let number = known.len() as u32 - 1;
        Some(self.import(number, bump.ty))
    }

    /// Declares a function of one word.
    fn import(&mut self, number: u32, result: Type) -> FuncRef {
        let signature = Shape(self.c_convention(), [I64][..].into(), [result][..].into()).signature();
        let signature = self.builder.import_signature(signature);
        let name =
            ExternalName::user(self.builder.func.declare_imported_user_function(UserExternalName::new(0, number)));
        self.builder.import_function(ExtFuncData { name, signature, colocated: true, patchable: false })
    }

    pub fn compare(&mut self, condition: IntCC, value: Value, constant: i64) -> Value {
        self.ins().icmp_imm_s(condition, value, constant)
    }

    /// The address of the `_Py_freelist` of a class.
    pub fn free_list(&mut self, number: Number) -> Value {
        let member = match number {
            Number::Int => Key::_Py_freelists_ints,
            Number::Float => Key::_Py_freelists_floats,
        };
        self.word(self.address_of(Symbol::FreeLists) + self.c(member))
    }

    /// Whether an int has at most one digit.
    pub fn is_compact(&mut self, object: Value) -> Value {
        let tag = self.get(object, Key::PyLongObject_long_value_lv_tag);
        self.compare(IntCC::UnsignedLessThan, tag, 2 << self.c(Key::_PyLong_NON_SIZE_BITS))
    }

    pub fn digit(&mut self, object: Value, index: i32) -> Value {
        let Address(base, offset) = self.member(object, Key::PyLongObject_long_value_ob_digit);
        self.ins().uload32(TRUSTED, base, offset + 4 * index)
    }

    pub fn with_sign(&mut self, tag: Value, magnitude: Value) -> Value {
        let (one, sign_bits) = (self.word(1), self.ins().band_imm_u(tag, SIGN_MASK));
        let sign = self.ins().isub(one, sign_bits);
        self.ins().imul(sign, magnitude)
    }

    /// A block that is as cold as the current one.
    pub fn block(&mut self) -> Block {
        let block = self.builder.create_block();
        if self.builder.current_block().is_some_and(|current| self.builder.func.layout.is_cold(current)) {
            self.builder.set_cold_block(block);
        }
        block
    }

    /// A value that is zero if the given one is not. Cranelift places a branch's zero side first, so this swaps them.
    pub fn opposite(&mut self, value: Value) -> Value {
        let graph = &self.builder.func.dfg;
        match graph.value_def(value).inst().map(|inst| graph.insts[inst]) {
            Some(InstructionData::IntCompare { cond, args: [a, b], .. }) => self.ins().icmp(cond.complement(), a, b),
            Some(InstructionData::FloatCompare { cond, args: [a, b], .. }) if has_unordered_comparisons(self.isa) => {
                self.ins().fcmp(cond.complement(), a, b)
            }
            _ => self.compare(IntCC::Equal, value, 0),
        }
    }

    pub fn cold_block(&mut self) -> Block {
        let block = self.block();
        self.builder.set_cold_block(block);
        block
    }

    /// A block at which paths meet, each with a word.
    pub fn join(&mut self) -> (Block, Value) {
        let block = self.block();
        (block, self.builder.append_block_param(block, I64))
    }

    pub fn switch(&mut self, block: Block) {
        self.builder.switch_to_block(block);
    }

    pub fn jump(&mut self, block: Block) {
        self.ins().jump(block, &[]);
    }

    pub fn jump_with(&mut self, block: Block, value: Value) {
        self.ins().jump(block, &[value.into()]);
    }

    /// Goes on in a new block if whether `value` is nonzero equals `expected`, and else to `otherwise`.
    pub fn require(&mut self, value: Value, expected: bool, otherwise: Block) {
        let next = self.block();
        let (nonzero, zero) = if expected { (next, otherwise) } else { (otherwise, next) };
        self.ins().brif(value, nonzero, &[], zero, &[]);
        self.switch(next);
    }

    fn call_as(&mut self, convention: CallConv, callee: Value, args: &[Value], results: &[Type]) -> &[Value] {
        let shape = Shape(convention, args.iter().map(|&arg| self.type_of(arg)).collect(), results.into());
        let signature = match self.signatures.iter().find(|known| known.0 == shape) {
            Some(known) => known.1,
            None => {
                let signature = self.builder.import_signature(shape.signature());
                self.signatures.push((shape, signature));
                signature
            }
        };
        let call = self.ins().call_indirect(signature, callee, args);
        self.builder.inst_results(call)
    }

    /// Calls a C function.
    pub fn call(&mut self, callee: Value, args: &[Value], result: Option<Type>) -> Option<Value> {
        self.call_as(self.c_convention(), callee, args, result.as_slice()).first().copied()
    }

    /// Calls a C function that returns a structure of two words, which both targets do in two registers.
    pub fn call_for_pair(&mut self, callee: Value, args: &[Value]) -> [Value; 2] {
        let results = self.call_as(self.c_convention(), callee, args, &[I64; 2]);
        [results[0], results[1]]
    }

    /// Calls a C function that returns a word.
    pub fn call_for_word(&mut self, callee: Value, args: &[Value]) -> Value {
        self.call(callee, args, Some(I64)).expect("the signature has a result")
    }

    /// Calls a part of the region. The relocation names it by its number.
    pub fn call_part(&mut self, part: u32, buffer: Value) -> Value {
        let callee = self.import(part, I64);
        let call = self.ins().call(callee, &[buffer]);
        self.builder.inst_results(call)[0]
    }

    /// Calls a stub whose argument is in place.
    pub fn enter_stub(&mut self, stub: Stub) {
        let callee = self.symbol(Symbol::Stub(stub));
        self.call_as(CallConv::PreserveAll, callee, &[], &[]);
    }

    /// The argument goes through memory, since asking for a certain register would add moves to the hot path.
    pub fn call_stub(&mut self, stub: Stub, argument: Value) -> Address {
        let cell = Address(self.symbol(Symbol::StubWord), 0);
        self.store(cell, argument);
        self.enter_stub(stub);
        cell
    }

    /// Calls a stub and fetches its result.
    pub fn ask_stub(&mut self, stub: Stub, argument: Value) -> Value {
        let cell = self.call_stub(stub, argument);
        self.load(I64, cell)
    }
}
