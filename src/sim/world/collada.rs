//! Reads a COLLADA mesh as Gazebo does: `up_axis` and `transparency` are ignored, and so are lines.
//!
//! The COLLADA crates refuse or panic on some of the official meshes, so this walks the XML itself.

use std::collections::HashMap;

use glam::{Affine3A, Mat4, Vec2, Vec3};
use roxmltree::Node;

use super::files::{WorldFiles, child, first, numbers, tagged, values};
use crate::Result;
use crate::error::Problem;
use crate::sim::scenery::{Finish, Triangle};

/// The largest official world has about 100,000.
pub(super) const MAX_TRIANGLES: usize = 1_000_000;
const MAX_NODES: usize = 100_000;
/// Gazebo's, for a material that gives none.
const DEFAULT_AMBIENT: f32 = 0.4;

pub(super) enum Paint {
    Plain([u8; 3]),
    /// `cut_out` says that its alpha is meant to be used.
    Picture {
        reference: String,
        cut_out: bool,
    },
}

#[derive(Default)]
pub(super) struct Mesh {
    pub triangles: Vec<Triangle>,
    pub materials: Vec<(Paint, Finish)>,
}

pub(super) fn moved(triangle: &Triangle, transform: &Affine3A) -> Triangle {
    let corners = triangle.corners.map(|corner| transform.transform_point3(corner));
    Triangle { corners, normal: transform.transform_vector3(triangle.normal).normalize_or_zero(), ..*triangle }
}

pub(super) fn read(files: &WorldFiles, name: &str) -> Result<Mesh> {
    files.xml(name, |root| {
        parse(root).map_err(|problem| files.fault(name, format!("{problem}; copy or fetch it again")))
    })
}

struct Reader<'a, 'input> {
    ids: HashMap<&'a str, Node<'a, 'input>>,
    /// Each source's numbers, and how many belong to one item.
    sources: HashMap<roxmltree::NodeId, (Vec<f32>, usize)>,
    /// Places in the mesh's materials.
    materials: HashMap<&'a str, usize>,
    mesh: Mesh,
}

fn parse(root: Node) -> Result<Mesh, Problem> {
    let ids = root.descendants().filter_map(|node| Some((node.attribute("id")?, node))).collect();
    let mut reader = Reader { ids, sources: HashMap::new(), materials: HashMap::new(), mesh: Mesh::default() };
    let unit = child(root, "asset").and_then(|asset| child(asset, "unit")?.attribute("meter")?.trim().parse().ok());
    let scene = child(root, "scene").and_then(|scene| child(scene, "instance_visual_scene"));
    let scene = reader.target(scene.ok_or("is not a COLLADA mesh with a scene")?, "url")?;

    let mut waiting = vec![(scene, Affine3A::from_scale(Vec3::splat(unit.unwrap_or(1.0))))];
    for _ in 0..MAX_NODES {
        let Some((node, mut transform)) = waiting.pop() else { return Ok(reader.mesh) };
        for part in node.children() {
            match part.tag_name().name() {
                "matrix" => transform *= Affine3A::from_mat4(Mat4::from_cols_array(&first(part)?).transpose()),
                "translate" => transform *= Affine3A::from_translation(first(part)?.into()),
                "scale" => transform *= Affine3A::from_scale(first(part)?.into()),
                "rotate" => {
                    let [x, y, z, degrees] = first(part)?;
                    transform *=
                        Affine3A::from_axis_angle(Vec3::new(x, y, z).normalize_or(Vec3::Z), degrees.to_radians());
                }
                _ => {}
            }
        }
        for part in node.children() {
            match part.tag_name().name() {
                "node" => waiting.push((part, transform)),
                "instance_node" => waiting.push((reader.target(part, "url")?, transform)),
                "instance_geometry" => reader.geometry(part, &transform)?,
                _ => {}
            }
        }
        if waiting.len() > MAX_NODES {
            break;
        }
    }
    Err(format!("has more than {MAX_NODES} nodes"))
}

fn whole_numbers(node: Option<Node>) -> Result<Vec<usize>, Problem> {
    let words = node.and_then(|node| node.text()).unwrap_or_default().split_ascii_whitespace();
    words.map(|word| word.parse().map_err(|_| format!("has `{word:.20}` where an index belongs"))).collect()
}

impl<'a, 'input> Reader<'a, 'input> {
    fn target(&self, node: Node, attribute: &str) -> Result<Node<'a, 'input>, Problem> {
        let id = node.attribute(attribute).unwrap_or_default().trim_start_matches('#');
        self.ids.get(id).copied().ok_or_else(|| format!("refers to `{id:.60}`, which it does not have"))
    }

    /// The place of an input's index among a corner's indices, and its source.
    fn input(&mut self, primitive: Node, semantic: &str) -> Result<Option<(usize, roxmltree::NodeId)>, Problem> {
        let with = |node, semantic| tagged(node, "input").find(|input| input.attribute("semantic") == Some(semantic));
        let offset = |input: Node| input.attribute("offset").and_then(|offset| offset.parse().ok()).unwrap_or(0);
        let vertex = with(primitive, "VERTEX").ok_or("has faces with no VERTEX input")?;
        let vertices = self.target(vertex, "source")?;
        let shared = tagged(vertices, "input").find(|input| input.attribute("semantic") == Some(semantic));
        let (offset, source) = match (with(primitive, semantic), shared) {
            (Some(own), _) => (offset(own), self.target(own, "source")?),
            (None, Some(shared)) => (offset(vertex), self.target(shared, "source")?),
            (None, None) => return Ok(None),
        };
        if let std::collections::hash_map::Entry::Vacant(place) = self.sources.entry(source.id()) {
            let accessor = child(source, "technique_common").and_then(|technique| child(technique, "accessor"));
            let stride = accessor.and_then(|accessor| accessor.attribute("stride")?.parse().ok()).unwrap_or(1);
            let values = numbers(child(source, "float_array").ok_or("has a <source> with no numbers")?)?;
            place.insert((values, stride));
        }
        Ok(Some((offset, source.id())))
    }

    fn geometry(&mut self, instance: Node<'a, 'input>, transform: &Affine3A) -> Result<(), Problem> {
        let Some(mesh) = child(self.target(instance, "url")?, "mesh") else { return Ok(()) };
        let is_faces = |node: &Node| ["triangles", "polylist", "polygons"].contains(&node.tag_name().name());
        for primitive in mesh.children().filter(is_faces) {
            let symbol = primitive.attribute("material").unwrap_or_default();
            let bound = instance.descendants().find(|node| node.attribute("symbol") == Some(symbol));
            let material = self
                .material(bound.and_then(|node| node.attribute("target")).unwrap_or(symbol).trim_start_matches('#'))?;
            let positions = self.input(primitive, "POSITION")?.ok_or("has faces with no positions")?;
            let (normals, uvs) = (self.input(primitive, "NORMAL")?, self.input(primitive, "TEXCOORD")?);
            let offsets = tagged(primitive, "input").filter_map(|input| input.attribute("offset")?.parse::<u8>().ok());
            let per_corner = usize::from(offsets.max().unwrap_or(0)) + 1;
            for list in tagged(primitive, "p") {
                let indices = whole_numbers(Some(list))?;
                let sizes = match primitive.tag_name().name() {
                    "triangles" => vec![3; indices.len() / per_corner / 3],
                    "polylist" => whole_numbers(child(primitive, "vcount"))?,
                    _ => vec![indices.len() / per_corner],
                };
                let item = |(offset, source): (usize, roxmltree::NodeId), corner: usize, length: usize| {
                    let (values, stride) = &self.sources[&source];
                    let start = indices.get((corner * per_corner).checked_add(offset)?)?.checked_mul(*stride)?;
                    values.get(start..)?.get(..length)
                };
                let triangle = |corners: [usize; 3]| {
                    let mut triangle =
                        Triangle { corners: [Vec3::ZERO; 3], uvs: [Vec2::ZERO; 3], normal: Vec3::ZERO, material };
                    for (at, corner) in corners.into_iter().enumerate() {
                        triangle.corners[at] = Vec3::from_slice(item(positions, corner, 3)?);
                        if let Some(normals) = normals {
                            triangle.normal += Vec3::from_slice(item(normals, corner, 3)?);
                        }
                        if let Some(uvs) = uvs {
                            triangle.uvs[at] = Vec2::from_slice(item(uvs, corner, 2)?) * Vec2::new(1.0, -1.0) + Vec2::Y;
                        }
                    }
                    let [a, b, c] = triangle.corners;
                    triangle.normal = triangle.normal.normalize_or((b - a).cross(c - a));
                    Some(moved(&triangle, transform))
                };
                let mut start = 0;
                for size in sizes {
                    for corner in 2..size {
                        let found = triangle([start, start + corner - 1, start + corner]);
                        self.mesh.triangles.push(found.ok_or("has a face whose corners are not among its points")?);
                    }
                    start += size;
                    if self.mesh.triangles.len() > MAX_TRIANGLES {
                        return Err(format!("has more than {MAX_TRIANGLES} triangles"));
                    }
                }
            }
        }
        Ok(())
    }

    fn material(&mut self, id: &'a str) -> Result<usize, Problem> {
        if let Some(&at) = self.materials.get(id) {
            return Ok(at);
        }
        let instance = self.ids.get(id).and_then(|&material| child(material, "instance_effect"));
        let effect = instance.map(|instance| self.target(instance, "url")).transpose()?;
        let is_shader = |node: &Node| ["lambert", "phong", "blinn"].contains(&node.tag_name().name());
        let material = match effect.and_then(|effect| Some((effect, effect.descendants().find(is_shader)?))) {
            Some((effect, shader)) => self.shader(effect, shader)?,
            None => (Paint::Plain([255; 3]), Finish { ambient: Vec3::ONE, ..Finish::default() }),
        };
        self.mesh.materials.push(material);
        self.materials.insert(id, self.materials.len());
        Ok(self.materials.len() - 1)
    }

    fn shader(&self, effect: Node, shader: Node) -> Result<(Paint, Finish), Problem> {
        let colour = |tag| child(shader, tag).map_or(Ok(None), |node| values::<3>(node, "color"));
        let texture = |tag| child(child(shader, tag)?, "texture")?.attribute("texture");
        let mut finish = Finish {
            ambient: colour("ambient")?.map_or(Vec3::splat(DEFAULT_AMBIENT), Vec3::from),
            ..Finish::default()
        };
        if shader.tag_name().name() != "lambert" {
            finish.specular = colour("specular")?.unwrap_or_default().into();
            [finish.shininess] =
                child(shader, "shininess").map_or(Ok(None), |node| values(node, "float"))?.unwrap_or_default();
        }
        let Some(mut name) = texture("diffuse") else {
            let plain = colour("diffuse")?.unwrap_or([0.5; 3]).map(|channel| (channel * 255.0).round() as u8);
            return Ok((Paint::Plain(plain), finish));
        };
        // A texture names a sampler, which names a surface, which names an image. Some name the image directly.
        for link in ["source", "init_from"] {
            let parameter = effect.descendants().find(|node| node.attribute("sid") == Some(name));
            let next =
                parameter.and_then(|node| node.descendants().find(|node| node.tag_name().name() == link)?.text());
            name = next.map_or(name, str::trim);
        }
        let file = self.ids.get(name).and_then(|&image| child(image, "init_from")?.text());
        // An official mesh names an image that it lacks. That matters only if the mesh is drawn.
        let reference = file.map_or(name, str::trim).into();
        Ok((Paint::Picture { reference, cut_out: texture("transparent").is_some() }, finish))
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    const SQUARE: &str = include_str!("../../../testdata/worlds/meshes/yard/yard.dae");

    fn parsed(text: &str) -> Result<Mesh, Problem> {
        parse(roxmltree::Document::parse(text).map_err(|cause| cause.to_string())?.root_element())
    }

    #[test]
    fn units_and_nested_transforms_apply_in_order() {
        let mesh = parsed(SQUARE).unwrap();
        // The wall's unit square is scaled by 8 and 1, stood up, and moved 3 along y, in a file whose unit is 2 m.
        let wall = mesh.triangles.iter().find(|triangle| triangle.normal.abs_diff_eq(Vec3::NEG_Y, 1e-6)).unwrap();
        let expected = [Vec3::new(-8.0, 6.0, -1.0), Vec3::new(8.0, 6.0, -1.0), Vec3::new(8.0, 6.0, 1.0)];
        assert!(
            wall.corners.iter().zip(expected).all(|(found, expected)| found.abs_diff_eq(expected, 1e-5)),
            "{wall:?}"
        );
        assert_eq!((mesh.triangles.len(), wall.uvs[0]), (4, Vec2::Y));
    }

    #[test]
    fn an_image_that_is_not_listed_does_not_cost_a_mesh_its_shape() {
        assert_eq!(parsed(&SQUARE.replace("id=\"paving\"", "id=\"other\"")).unwrap().triangles.len(), 4);
    }

    #[test]
    fn no_change_of_a_number_or_a_name_makes_it_panic() {
        let (mut rng, mut refused) = (rand_chacha::ChaCha8Rng::seed_from_u64(0), 0);
        for _ in 0..3000 {
            let mut words: Vec<&str> = SQUARE.split_inclusive([' ', '"', '>', '<']).collect();
            let at = rng.random_range(0..words.len());
            let new = ["0", "99", "18446744073709551615", "-1", "nan", "1e30", ""][rng.random_range(0..7)];
            let changed = format!("{new}{}", &words[at][words[at].len() - 1..]);
            words[at] = &changed;
            refused += usize::from(parsed(&words.concat()).is_err());
        }
        assert!((1000..2900).contains(&refused), "{refused}");
    }
}
