//! Post-processes a Bevy camera's frames with a model, inside Bevy's own command buffers.
//!
//! Usage: `tenon-bevy-example MODEL.onnx OUTPUT.ppm`. The model's input and output are both
//! `[1, 3, height, width]`. There is no window: one frame is read back and saved.

use std::collections::{HashMap, hash_map::Entry};
use std::{env, fs};

use bevy::camera::RenderTarget;
use bevy::core_pipeline::{Core2d, Core2dSystems, tonemapping::tonemapping};
use bevy::prelude::*;
use bevy::render::gpu_readback::{Readback, ReadbackComplete};
use bevy::render::render_resource::{Texture, TextureFormat, TextureId, TextureUsages};
use bevy::render::renderer::{
    RenderContext, RenderDevice, RenderGraph, RenderGraphSystems, RenderQueue, ViewQuery,
};
use bevy::render::{RenderApp, RenderPlugin, view::ViewTarget};
use bevy::{diagnostic::FrameCount, window::ExitCondition};
use tenon::{Context, ElementType, Output, Recording, Session, Tensor};

/// A row is a multiple of 256 bytes, so the frame comes back without padding.
const SIZE: UVec2 = UVec2::new(128, 72);
/// Bevy takes a few frames to load its shaders.
const SAVED_FRAME: u32 = 10;

// ---- The effect, in the render world

#[derive(Resource)]
struct Effect {
    context: Context,
    session: Session,
    /// A tensor's bind groups go with it, so each of the camera's two textures is wrapped once.
    /// With a window, clear this when it is resized.
    tensors: HashMap<TextureId, Tensor>,
    /// They hold the memory that the frame's commands write, until those are submitted.
    recordings: Vec<Recording>,
}

impl Effect {
    fn new(world: &World, model: &str) -> tenon::Result<Self> {
        let device = world.resource::<RenderDevice>().wgpu_device();
        let context = Context::from_wgpu(device, world.resource::<RenderQueue>(), &default())?;
        let builder = Session::builder().with_context(&context);
        Ok(Self {
            session: builder.commit_from_file(model)?,
            context,
            tensors: default(),
            recordings: default(),
        })
    }

    fn tensor(&mut self, texture: &Texture) -> tenon::Result<Tensor> {
        let shape = [1, 3, texture.height().into(), texture.width().into()];
        let element = ElementType::Float32;
        Ok(match self.tensors.entry(texture.id()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => {
                let new = Tensor::from_texture(&self.context, texture, element, &shape, &default());
                place.insert(new?).clone()
            }
        })
    }
}

fn record(
    view: ViewQuery<&ViewTarget>,
    mut effect: ResMut<Effect>,
    mut frame: RenderContext,
) -> Result {
    let textures = view.into_inner().post_process_write();
    let source = effect.tensor(textures.source_texture)?;
    let destination = effect.tensor(textures.destination_texture)?;
    let session = &effect.session;
    let recording = session.record(
        frame.command_encoder(),
        &[(&session.inputs()[0].name, &source)],
        &[(&session.outputs()[0].name, Output::Into(&destination))],
    )?;
    effect.recordings.push(recording);
    Ok(())
}

fn note_submitted(mut effect: ResMut<Effect>) -> Result {
    for recording in effect.recordings.drain(..) {
        drop(recording.submitted()?);
    }
    Ok(())
}

/// The device exists once the app's plug-ins are finished.
fn add_effect(app: &mut App, model: &str) -> tenon::Result<()> {
    let render_app = app.sub_app_mut(RenderApp);
    let effect = Effect::new(render_app.world(), model)?;
    render_app
        .insert_resource(effect)
        .add_systems(
            Core2d,
            record.in_set(Core2dSystems::PostProcess).after(tonemapping),
        )
        .add_systems(
            RenderGraph,
            note_submitted.in_set(RenderGraphSystems::Finish),
        );
    Ok(())
}

// ---- The scene

#[derive(Resource)]
struct Saving {
    image: Handle<Image>,
    path: String,
}

fn spawn_scene(world: &mut World, path: &str) {
    let mut target = Image::new_target_texture(SIZE.x, SIZE.y, TextureFormat::Rgba8UnormSrgb, None);
    target.texture_descriptor.usage |= TextureUsages::COPY_SRC;
    let image = world.resource_mut::<Assets<Image>>().add(target);
    world.insert_resource(ClearColor(Color::srgb_u8(32, 64, 96)));
    world.spawn((Camera2d, Msaa::Off, RenderTarget::from(image.clone())));
    world.spawn((
        Sprite::from_color(Color::srgb_u8(240, 160, 16), Vec2::new(40.0, 20.0)),
        Transform::from_xyz(-24.0, 10.0, 0.0),
    ));
    let path = path.into();
    world.insert_resource(Saving { image, path });
}

fn read_back(mut commands: Commands, frame: Res<FrameCount>, saving: Res<Saving>) {
    if frame.0 == SAVED_FRAME {
        commands
            .spawn(Readback::texture(saving.image.clone()))
            .observe(save);
    }
}

fn save(
    frame: On<ReadbackComplete>,
    saving: Res<Saving>,
    mut exit: MessageWriter<AppExit>,
) -> Result {
    let mut file = format!("P6 {} {} 255\n", SIZE.x, SIZE.y).into_bytes();
    file.extend(frame.data.chunks(4).flat_map(|texel| &texel[..3]));
    fs::write(&saving.path, file)?;
    exit.write(AppExit::Success);
    Ok(())
}

fn main() -> Result {
    let [_, model, path] = &Vec::from_iter(env::args())[..] else {
        return Err("usage: tenon-bevy-example MODEL.onnx OUTPUT.ppm".into());
    };
    let without_window = WindowPlugin {
        primary_window: None,
        exit_condition: ExitCondition::DontExit,
        ..default()
    };
    let compiling_at_once = RenderPlugin {
        synchronous_pipeline_compilation: true,
        ..default()
    };
    let mut app = App::new();
    app.add_plugins(DefaultPlugins.set(without_window).set(compiling_at_once))
        .add_systems(Update, read_back);
    app.finish();
    app.cleanup();
    add_effect(&mut app, model)?;
    spawn_scene(app.world_mut(), path);
    while app.should_exit().is_none() {
        app.update();
    }
    Ok(())
}
