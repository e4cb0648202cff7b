//! A game loop. Rust owns the physics; a script steers by way of userdata, and a coroutine runs the level.
//!
//! `cargo run --example game`

use moontide::{
    AnyUserData, Function, Lua, MetaMethod, Result, ThreadStatus, UserData, UserDataFields, UserDataMethods,
    UserDataRef, plain_field,
};

const SCRIPT: &str = r#"
    local target = 0

    local function steer(ship, dt)
        ship:thrust((8 * (target - ship.height) - 4 * ship.speed + GRAVITY) * dt)
    end

    local function level(ship, base)
        for _, height in ipairs { 30, 80, 0 } do
            target = height
            repeat coroutine.yield() until math.abs(ship.height - height) < 0.5 and math.abs(ship.speed) < 0.5
            print(("%s is %.0f m from %s"):format(ship, ship:distance(base), base))
        end
    end

    return steer, level
"#;

const GRAVITY: f64 = 1.62;
const FRAME: f64 = 1.0 / 60.0;

#[derive(Default)]
struct Body {
    name: &'static str,
    height: f64,
    speed: f64,
    fuel_used: f64,
}

impl UserData for Body {
    fn add_fields<F: UserDataFields<Self>>(fields: &mut F) {
        fields.add_plain_field_get("height", plain_field!(Body, height));
        fields.add_plain_field_get("speed", plain_field!(Body, speed));
    }

    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method_mut("thrust", |_, body, impulse: f64| {
            body.speed += impulse;
            body.fuel_used += impulse.abs();
            Ok(())
        });
        methods.add_method("distance", |_, body, other: UserDataRef<Body>| {
            Ok((body.height - other.height).abs())
        });
        methods.add_meta_method(MetaMethod::ToString, |_, body, ()| Ok(body.name));
    }
}

fn fall(ship: &AnyUserData) -> Result<()> {
    let mut ship = ship.borrow_mut::<Body>()?;
    ship.speed -= GRAVITY * FRAME;
    ship.height += ship.speed * FRAME;
    Ok(())
}

fn main() -> Result<()> {
    let lua = Lua::new();
    lua.globals().set("GRAVITY", GRAVITY)?;
    let (steer, level): (Function, Function) = lua.load(SCRIPT).set_name("=level").eval()?;
    let ship = lua.create_userdata(Body { name: "the lander", ..Body::default() })?;

    let level = lua.create_thread(level)?;
    level.resume::<()>((&ship, Body { name: "the base", ..Body::default() }))?;
    let mut frames = 0;
    while level.status() == ThreadStatus::Resumable {
        steer.call::<()>((&ship, FRAME))?;
        fall(&ship)?;
        level.resume::<()>(())?;
        frames += 1;
    }
    println!("landed after {frames} frames, on {:.0} units of fuel", ship.borrow::<Body>()?.fuel_used);
    Ok(())
}
