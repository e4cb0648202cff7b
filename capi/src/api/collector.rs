//! `lua_gc`.

use std::ffi::c_int;

use moontide_vm::{GcMode, Result, Vm};

use crate::state::State;

const STOP: c_int = 0;
const RESTART: c_int = 1;
const COLLECT: c_int = 2;
const COUNT_KILOBYTES: c_int = 3;
const COUNT_REMAINDER: c_int = 4;
const STEP: c_int = 5;
const SET_PAUSE: c_int = 6;
const SET_STEP_MULTIPLIER: c_int = 7;
const IS_RUNNING: c_int = 9;
const GENERATIONAL: c_int = 10;
const INCREMENTAL: c_int = 11;
const REFUSED: c_int = -1;

/// It is variadic in C, but both conventions pass so few integers just like named ones. Those that
/// an option does not have are arbitrary.
#[unsafe(no_mangle)]
extern "C" fn lua_gc(state: &State, option: c_int, first: c_int, second: c_int, third: c_int) -> c_int {
    // Only an interrupt can fail here. It stays raised, and stops the script once C code has returned.
    state.with(|vm| match vm.catch(|vm| control(vm, option, [first, second, third].map(i64::from))) {
        Ok(answer) => Ok(answer as c_int),
        Err(_) => {
            vm.truncate(vm.top() - 1);
            Ok(REFUSED)
        }
    })
}

fn control(vm: &mut Vm, option: c_int, arguments: [i64; 3]) -> Result<i64> {
    let (mut parameters, first) = (vm.gc_parameters(), arguments[0]);
    let previous = match option {
        _ if vm.is_finalizing() => return Ok(REFUSED.into()),
        COLLECT => return vm.collect_garbage(true).map(|()| 0),
        STEP => return vm.step_collector(first.max(0) as usize * 1024).map(i64::from),
        COUNT_KILOBYTES => return Ok(vm.used_memory() as i64 / 1024),
        COUNT_REMAINDER => return Ok(vm.used_memory() as i64 % 1024),
        IS_RUNNING => return Ok(parameters.is_running.into()),
        STOP | RESTART => {
            parameters.is_running = option == RESTART;
            0
        }
        SET_PAUSE => std::mem::replace(&mut parameters.pause, first),
        SET_STEP_MULTIPLIER => std::mem::replace(&mut parameters.step_multiplier, first),
        GENERATIONAL | INCREMENTAL => {
            let mode = if option == INCREMENTAL { GcMode::Incremental } else { GcMode::Generational };
            if parameters.switch_mode(mode, arguments) == GcMode::Incremental {
                INCREMENTAL
            } else {
                GENERATIONAL
            }
            .into()
        }
        _ => return Ok(REFUSED.into()),
    };
    vm.set_gc_parameters(parameters);
    Ok(previous)
}
