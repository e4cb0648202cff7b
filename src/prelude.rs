//! The API under names that start with `Lua`, so that importing all of them clashes with nothing.
//!
//! ```
//! use moontide::prelude::*;
//!
//! fn count(_: &Lua, table: LuaTable) -> LuaResult<LuaInteger> {
//!     table.len()
//! }
//!
//! let lua = Lua::new();
//! assert_eq!(lua.create_function(count)?.call::<i64>([7, 8, 9])?, 3);
//! # Ok::<(), LuaError>(())
//! ```

#[cfg(feature = "async")]
#[doc(no_inline)]
pub use crate::AsyncThread as LuaAsyncThread;
#[doc(no_inline)]
pub use crate::{
    AnyUserData as LuaAnyUserData, BorrowedBytes as LuaBorrowedBytes, BorrowedStr as LuaBorrowedStr,
    Builder as LuaBuilder, Chunk as LuaChunk, ChunkMode as LuaChunkMode, Either as LuaEither,
    Error as LuaError, ErrorContext as LuaErrorContext, ErrorKind as LuaErrorKind,
    ExternalError as LuaExternalError, ExternalResult as LuaExternalResult, FromLua, FromLuaMulti,
    Function as LuaFunction, FunctionInfo as LuaFunctionInfo, HookTriggers as LuaHookTriggers,
    Integer as LuaInteger, IntoLua, IntoLuaMulti, LightUserData as LuaLightUserData, Lua, LuaNativeFn,
    LuaNativeFnMut, LuaString, MetaMethod as LuaMetaMethod, MultiValue as LuaMultiValue, Nil as LuaNil,
    Number as LuaNumber, ObjectLike as LuaObjectLike, Pairs as LuaTablePairs, RegistryKey as LuaRegistryKey,
    Result as LuaResult, Sequence as LuaTableSequence, StdLib as LuaStdLib, Table as LuaTable,
    Thread as LuaThread, ThreadStatus as LuaThreadStatus, UserData as LuaUserData,
    UserDataFields as LuaUserDataFields, UserDataMetatable as LuaUserDataMetatable,
    UserDataMethods as LuaUserDataMethods, UserDataRef as LuaUserDataRef,
    UserDataRefMut as LuaUserDataRefMut, UserDataRegistry as LuaUserDataRegistry, Value as LuaValue,
    Variadic as LuaVariadic, VmState as LuaVmState, WeakLua,
};
#[cfg(feature = "serde")]
#[doc(no_inline)]
pub use crate::{
    DeserializeOptions as LuaDeserializeOptions, SerializableValue as LuaSerializableValue,
    SerializeOptions as LuaSerializeOptions,
};
