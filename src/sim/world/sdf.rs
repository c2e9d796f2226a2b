//! Reads a world file of either generation, and the models, meshes and pictures that it names.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Cursor;
use std::sync::Arc;

use glam::{Affine3A, EulerRot, Quat, Vec2, Vec3};
use rayon::prelude::*;
use roxmltree::Node;

use super::collada::{self, MAX_TRIANGLES, Mesh, Paint};
use super::files::{WorldFiles, child, tagged, values};
use crate::Result;
use crate::error::Problem;
use crate::files::has_extension;
use crate::sim::prop::painted;
use crate::sim::scenery::{Generation, Light, Material, Pattern, Scenery, Source, Triangle};

/// Official textures are up to 2048 pixels a side, and come to 34 megapixels in one world.
const MAX_TEXTURE_SIDE: u32 = 8192;
const MAX_WORLD_PIXELS: u64 = 100_000_000;
const MAX_LIGHTS: usize = 64;
/// How many times a triangle with see-through parts is quartered.
const CUT_OUT_DEPTH: u32 = 3;

/// A mesh in its place.
struct Placed {
    mesh: String,
    transform: Affine3A,
    visible: bool,
    /// For a mesh that has no colours of its own.
    colour: Vec3,
}

fn pose(node: Node) -> Result<Affine3A, Problem> {
    let [x, y, z, roll, pitch, yaw] = values(node, "pose")?.unwrap_or_default();
    Ok(Affine3A::from_rotation_translation(Quat::from_euler(EulerRot::ZYX, yaw, pitch, roll), Vec3::new(x, y, z)))
}

/// A value over 1 is out of 255.
fn colour(node: Node, tag: &str, default: f32) -> Result<Vec3, Problem> {
    let channels = values(node, tag)?.unwrap_or([default; 3]);
    Ok(channels.map(|channel| if channel > 1.0 { channel / 255.0 } else { channel.max(0.0) }).into())
}

fn light(node: Node) -> Result<Light, Problem> {
    let placed = pose(node)?;
    let term = |tag, default| {
        let found = child(node, "attenuation").map(|attenuation| values(attenuation, tag)).transpose()?;
        Ok::<_, Problem>(found.flatten().map_or(default, |[value]| value))
    };
    let source = match node.attribute("type") {
        Some("directional") => {
            let direction = values(node, "direction")?.map_or(Vec3::NEG_Z, Vec3::from);
            Source::Distant(placed.transform_vector3(direction).normalize_or(Vec3::NEG_Z))
        }
        Some("point") => Source::Point {
            at: placed.translation.into(),
            falloff: Vec3::new(term("constant", 1.0)?, term("linear", 1.0)?, term("quadratic", 0.0)?),
            range_m: term("range", 10.0)?,
        },
        other => return Err(format!("has a light of the type `{}`, which is not drawn", other.unwrap_or_default())),
    };
    Ok(Light { source, diffuse: colour(node, "diffuse", 1.0)?, specular: colour(node, "specular", 0.1)? })
}

fn uri<'a>(node: Node<'a, '_>) -> &'a str {
    child(node, "uri").and_then(|uri| uri.text()).unwrap_or_default().trim()
}

pub(super) fn read_world(files: &WorldFiles, name: &str, generation: Generation) -> Result<Scenery> {
    let file = format!("worlds/{name}.world");
    let fault = |problem| files.fault(&file, problem);
    let mut scenery = Scenery::default();
    let placed = files.xml(&file, |root| {
        let world = child(root, "world").ok_or_else(|| fault("has no <world>; copy or fetch it again".into()))?;
        let scene = child(world, "scene").unwrap_or(world);
        (scenery.ambient, scenery.sky) = (colour(scene, "ambient", 0.4).map_err(fault)?, child(scene, "sky").is_some());
        // Classic's worlds include Gazebo's stock sun, and Harmonic's spell out another. Each car gets its own.
        for node in tagged(world, "light") {
            let is_sun = node.attribute("name") == Some("sun") && generation == Generation::Classic;
            scenery.lights.push(if is_sun { Light::sun(generation) } else { light(node).map_err(fault)? });
        }
        let mut placed = Vec::new();
        for include in tagged(world, "include") {
            match uri(include) {
                "model://sun" => scenery.lights.push(Light::sun(generation)),
                model => {
                    let transform = child(include, "pose").map(|_| pose(include)).transpose().map_err(fault)?;
                    placed.extend(read_model(files, &files.resolve(&file, model)?, transform)?);
                }
            }
        }
        Ok(placed)
    })?;
    if scenery.lights.len() > MAX_LIGHTS {
        return Err(fault(format!("has more than {MAX_LIGHTS} lights; use fewer")));
    }
    assemble(files, &file, &placed, scenery, generation)
}

/// The model in `models/NAME`, about its own origin.
pub(super) fn read_object(files: &WorldFiles, name: &str, generation: Generation) -> Result<Scenery> {
    let folder = format!("models/{name}");
    let mut placed = read_model(files, &folder, Some(Affine3A::IDENTITY))?;
    placed.retain(|placed| placed.visible);
    assemble(files, &folder, &placed, Scenery::default(), generation)
}

/// An STL file has shapes alone.
fn read_stl(files: &WorldFiles, name: &str) -> Result<Mesh> {
    let mut bytes = Cursor::new(files.read(name)?);
    let facets = stl_io::create_stl_reader(&mut bytes).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let facets = facets
        .map_err(|cause| files.fault(name, format!("is not a whole STL mesh ({cause}); copy or fetch it again")))?;
    let triangle = |facet: &stl_io::Triangle| {
        let corners @ [a, b, c] = facet.vertices.map(|corner| Vec3::from(corner.0));
        Some(Triangle { corners, uvs: [Vec2::ZERO; 3], normal: (b - a).cross(c - a).try_normalize()?, material: 0 })
    };
    Ok(Mesh { triangles: facets.iter().filter_map(triangle).collect(), materials: Vec::new() })
}

/// Adds the meshes that `file` has `placed` to `scenery`.
fn assemble(
    files: &WorldFiles,
    file: &str,
    placed: &[Placed],
    mut scenery: Scenery,
    generation: Generation,
) -> Result<Scenery> {
    let read =
        |name: &str| if has_extension(name, &["stl"]) { read_stl(files, name) } else { collada::read(files, name) };
    let names: BTreeSet<&String> = placed.iter().map(|placed| &placed.mesh).collect();
    let meshes: Vec<_> = names.into_par_iter().map(|name| Ok((name, read(name)?))).collect();
    let meshes: BTreeMap<&String, Mesh> = meshes.into_iter().collect::<Result<_>>()?;
    let visible = placed.iter().filter(|placed| placed.visible).map(|placed| (&placed.mesh, &meshes[&placed.mesh]));
    let patterns = read_patterns(files, visible)?;
    for Placed { mesh: name, transform, visible, colour } in placed {
        let mesh = &meshes[name];
        let triangles = mesh.triangles.iter().map(|triangle| collada::moved(triangle, transform));
        if !visible {
            scenery.solids.extend(triangles.map(|triangle| triangle.corners));
        } else {
            let (first, mut cut_out) = (scenery.materials.len(), Vec::new());
            for (paint, finish) in &mesh.materials {
                let (pattern, see_through) = match paint {
                    Paint::Plain(colour) => (Pattern::plain(*colour), false),
                    Paint::Picture { reference, cut_out } => {
                        let (pattern, has_holes) = &patterns[&picture_name(files, name, reference)?];
                        (pattern.clone(), *cut_out && *has_holes)
                    }
                };
                cut_out.push(see_through);
                scenery.materials.push(Material { pattern, finish: *finish });
            }
            if mesh.materials.is_empty() {
                cut_out.push(false);
                scenery.materials.push(painted(*colour, generation));
            }
            for triangle in triangles {
                let (see_through, triangle) =
                    (cut_out[triangle.material], Triangle { material: first + triangle.material, ..triangle });
                match see_through {
                    true => keep_opaque(
                        triangle,
                        &scenery.materials[triangle.material].pattern,
                        CUT_OUT_DEPTH,
                        &mut scenery.triangles,
                    ),
                    false => scenery.triangles.push(triangle),
                }
            }
        }
        if scenery.triangles.len().max(scenery.solids.len()) > MAX_TRIANGLES {
            return Err(files.fault(name, format!("takes its world past the limit of {MAX_TRIANGLES} triangles")));
        }
    }
    if scenery.triangles.is_empty() {
        return Err(files.fault(file, "includes no model with anything to see; copy or fetch it again"));
    }
    Ok(scenery)
}

/// `transform` replaces the model's own pose.
fn read_model(files: &WorldFiles, folder: &str, transform: Option<Affine3A>) -> Result<Vec<Placed>> {
    let config = format!("{folder}/model.config");
    let file = files.xml(&config, |root| {
        let named = tagged(root, "sdf").last().and_then(|sdf| sdf.text());
        files
            .resolve(&config, named.ok_or_else(|| files.fault(&config, "names no <sdf> file; copy or fetch it again"))?)
    })?;
    let fault = |problem| files.fault(&file, problem);
    files.xml(&file, |root| {
        let model = child(root, "model").ok_or_else(|| fault("has no <model>; copy or fetch it again".into()))?;
        let transform = transform.map_or_else(|| pose(model), Ok).map_err(fault)?;
        let mut placed = Vec::new();
        for link in tagged(model, "link") {
            for part in tagged(link, "visual").chain(tagged(link, "collision")) {
                let visible = part.tag_name().name() == "visual";
                let Some(mesh) = child(part, "geometry").and_then(|geometry| child(geometry, "mesh")) else {
                    if visible {
                        return Err(fault("has a <visual> that is not a mesh, and only meshes are drawn".into()));
                    }
                    continue;
                };
                let scale = Affine3A::from_scale(values(mesh, "scale").map_err(fault)?.map_or(Vec3::ONE, Vec3::from));
                let transform = transform * pose(link).map_err(fault)? * pose(part).map_err(fault)? * scale;
                let colour = colour(child(part, "material").unwrap_or(part), "diffuse", 1.0).map_err(fault)?;
                placed.push(Placed { mesh: files.resolve(&file, uri(mesh))?, transform, visible, colour });
            }
        }
        Ok(placed)
    })
}

/// Some official meshes name a picture on their author's own Windows disk. It is in `textures/` under the same name.
fn picture_name(files: &WorldFiles, mesh: &str, reference: &str) -> Result<String> {
    let path = reference.trim_start_matches("file://").trim_start_matches('/');
    match path.rsplit_once(['/', '\\']) {
        Some((_, name)) if path.get(1..2) == Some(":") => files.resolve(mesh, &format!("textures/{name}")),
        _ => files.resolve(mesh, &reference.replace("%20", " ")),
    }
}

/// Each picture that the meshes use, with whether it has see-through parts.
fn read_patterns<'a>(
    files: &WorldFiles,
    meshes: impl Iterator<Item = (&'a String, &'a Mesh)>,
) -> Result<BTreeMap<String, (Arc<Pattern>, bool)>> {
    let mut names = BTreeSet::new();
    for (name, mesh) in meshes {
        for (paint, _) in &mesh.materials {
            if let Paint::Picture { reference, .. } = paint {
                names.insert(picture_name(files, name, reference)?);
            }
        }
    }
    let pixels = std::sync::atomic::AtomicU64::new(0);
    let decode = |name: String| {
        let bytes = files.read(&name)?;
        let damaged = |cause: image::ImageError| {
            files.fault(
                &name,
                format!("is not a whole PNG or JPEG ({}); copy or fetch it again", cause.to_string().trim()),
            )
        };
        let reader = || Ok(image::ImageReader::with_format(Cursor::new(&bytes), image::guess_format(&bytes)?));
        let (width, height) = reader().and_then(image::ImageReader::into_dimensions).map_err(damaged)?;
        let area = u64::from(width) * u64::from(height);
        let total = pixels.fetch_add(area, std::sync::atomic::Ordering::Relaxed) + area;
        if width.max(height) > MAX_TEXTURE_SIDE || total > MAX_WORLD_PIXELS {
            let limit = format!("{MAX_TEXTURE_SIDE} a side, or {} megapixels in all", MAX_WORLD_PIXELS / 1_000_000);
            return Err(files.fault(&name, format!("is {width}×{height}, over the limit of {limit}; make it smaller")));
        }
        let image = reader().and_then(image::ImageReader::decode).map_err(damaged)?.into_rgba8();
        let has_holes = image.pixels().any(|pixel| pixel[3] < 128);
        Ok((name, (Pattern::new(image), has_holes)))
    };
    names.into_par_iter().map(decode).collect::<Vec<_>>().into_iter().collect()
}

/// Cuts a triangle into pieces, and keeps those whose middle is opaque.
fn keep_opaque(triangle: Triangle, pattern: &Pattern, depth: u32, kept: &mut Vec<Triangle>) {
    if depth == 0 || kept.len() > MAX_TRIANGLES {
        let middle = (triangle.uvs.iter().sum::<Vec2>() / 3.0).rem_euclid(Vec2::ONE);
        let (width, height) = pattern.image.dimensions();
        let texel = |share: f32, size: u32| ((share * size as f32) as u32).min(size - 1);
        kept.extend((pattern.image[(texel(middle.x, width), texel(middle.y, height))][3] >= 128).then_some(triangle));
        return;
    }
    for piece in
        [[(0, 0), (0, 1), (0, 2)], [(0, 1), (1, 1), (1, 2)], [(0, 2), (1, 2), (2, 2)], [(0, 1), (1, 2), (0, 2)]]
    {
        let corners = piece.map(|(a, b)| triangle.corners[a].midpoint(triangle.corners[b]));
        let uvs = piece.map(|(a, b)| triangle.uvs[a].midpoint(triangle.uvs[b]));
        keep_opaque(Triangle { corners, uvs, ..triangle }, pattern, depth - 1, kept);
    }
}
