// Files of points, as spreadsheets, scripts and 3D Slicer save them.
#include <fstream>

#include "transforms.hpp"
#include "workspace.hpp"

using namespace weft;
using namespace weft::test;

namespace {

class Points : public Workspace {
 public:
  explicit Points(const NamedTensors& transform = quarter_turn()) { io::save_safetensors(*this / "map", transform); }

  /// Checks that `file`, with `point` in place of its @, gives the same text with `expected` there.
  void check(const std::string& file, const std::string& point, const std::string& expected,
             const std::string& flags = "") const {
    const auto with = [&](const std::string& text) { return std::string(file).replace(file.find('@'), 1, text); };
    INFO(with(point));
    run(command_for(with(point), flags));
    CHECK(text_of(*this / "mapped.csv") == with(expected));
  }

  void check_refuses(const std::string& file, const std::string& words, const std::string& flags = "") const {
    INFO(file);
    check_refused(command_for(file, flags), words);
  }

 private:
  std::string command_for(const std::string& file, const std::string& flags) const {
    std::ofstream(*this / "points.csv", std::ios::binary) << file;
    return "weft-align --apply map --fixed-points points.csv " + flags;
  }
};

std::string fiducials(const std::string& system) {
  return "# Markups fiducial file version = 5.6\n# CoordinateSystem = " + system +
         "\n# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n1,@,0,0,0,1,1,1,0,F-1,,,2,0\n";
}

}  // namespace

TEST_CASE("weft-align maps points and keeps the rest of their file") {
  const Points points;
  points.check("@", "4,5,0.25", "-4,6,3.5");
  points.check("@\n\n", "4  5\t0.25", "-4  6\t3.5");
  points.check("\xEF\xBB\xBFid,Z (mm),X,Y,note\r\n7,@,\"a, b\"\r\n,,,,\r\n", "0.25,4,5", "3.5,-4,6");
  points.check("@\n", "4,5 5,5 0,25", "-4,5 6,5 3,5");
  points.check("sep=;\nx;y;z\n@\n", "4;5;0,25", "-4;6;3,5");
  points.check("Landmarks of scan 7\n\nname,x,y,z\nnose,@\n", "4,5,1", "-4,6,5");
  points.check("Landmarks,,\n,,\n@\n", "4,5,1", "-4,6,5");
  points.check("x,y,z\nx,y,z\n@\n", "4,5,1", "-4,6,5");
  points.check("#;X;Y;Z;Note\n1;@;\n", "4;5;1", "-4;6;5");
  points.check("#1,@\n# 1,2,3\n", "4,5,1", "-4,6,5");
  points.check("Left eye @\n# 1 2 3\n", "4 5 1", "-4 6 5");
  points.check("x;y;z\n@\n", "1.234,5;2.345,5;1", "-2344,5;1236,5;5");
  points.check("# x y z t\n@ 100\n", "4 5 1", "-4 6 5");
  points.check(",x,y,z\n0,@\n", "4,5,1", "-4,6,5");
  Points(shift_in_picture(10)).check("# x y intensity\n@ 100\n", "1 2", "11 2");
}

TEST_CASE("weft-align keeps the unit and the system that a file of points names") {
  const Points points;
  points.check("X (cm),Y (cm),Z (cm)\n@\n", "4,5,1", "-4.9,4.2,2.3");
  points.check("x_um,y_um,z_um\n@\n", "4000,5000,1000", "-4000,6000,5000");
  points.check("# CoordinateSystem = LPS\n@\n", "4,5,1", "-6,2,5");
  points.check("label,l,p,s,defined,description\nF-1,@,1,\n", "4,5,1", "-6,2,5");
  points.check("label,r,a,s,defined,description\nF-1,@,1,\n", "4,5,1", "-4,6,5");
  for (const char* system : {"LPS", "1"}) points.check(fiducials(system), "4,5,1", "-6,2,5");
  points.check(fiducials("LPS") + "2,,,,0,0,0,1,1,1,0,F-2,,,0,0\n", "4,5,1", "-6,2,5");
  for (const char* system : {"RAS", "0"}) points.check(fiducials(system), "4,5,1", "-4,6,5");
  points.check(R"({"markups": [{"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": [
                  {"label": "position", "position": [@], "orientation": [-1, 0, 0, 0, -1, 0, 0, 0, 1]}]}]})",
               "4.0, 5.0, 1.0", "-6, 2, 5");
}

TEST_CASE("weft-align names the flag that settles an ambiguous file of points") {
  const Points points;
  const auto check_settled = [&](std::string file, const std::string& point, const std::string& flag,
                                 const std::string& value, const std::string& expected) {
    points.check(file, point, expected, flag + " " + value);
    points.check_refuses(file.replace(file.find('@'), 1, point), flag);
  };
  check_settled("7,@\n", "4,5,1", "--points-columns", "2,3,4", "-4,6,5");
  check_settled("\"x\" \"y\" \"z\" \"name\"\n\"1\" @ \"nose\"\n", "4 5 1", "--points-columns", "2,3,4", "-4 6 5");
  check_settled("# from ITK\n@\n", "4 5 1", "--points-system", "lps", "-6 2 5");
  for (const char* file : {"# x,y,z in LPS\n@\n", "# LPS+\n@\n", "x,y,z,system\n@,LPS\n"})
    check_settled(file, "4,5,1", "--points-system", "lps", "-6,2,5");
  check_settled("# x,y,z in cm\n@\n", "4,5,1", "--points-unit", "cm", "-4.9,4.2,2.3");
  check_settled("# z_pos y_pos x_pos\n@\n", "1 5 4", "--points-columns", "3,2,1", "5 6 -4");
  check_settled("# points as (z, y, x)\n@\n", "1 5 4", "--points-columns", "3,2,1", "5 6 -4");
  check_settled("0,1,2\n@\n", "4,5,0.25", "--points-columns", "1,2,3", "-4,6,3.5");
  check_settled("x,y,z,unit\n@,cm\n", "4,5,1", "--points-unit", "cm", "-4.9,4.2,2.3");
  check_settled("x,y,z\n@\n", "\"1,234\",5,1", "--points-decimal", "point", "\"-4\",1236,5");
  points.check_refuses("x (voxels),y (voxels),z (voxels)\n1,2,3\n", "--points-unit voxel");
  points.check_refuses("point\n1\n4 5 1\n", "--points-system lps");
}

TEST_CASE("weft-align maps voxels from one scan's grid to the other's") {
  NamedTensors transform = quarter_turn();
  transform["moving_size"] = transform.at("fixed_size");
  transform["moving_affine"] = tensor({2, 0, 0, 0, 0, 2, 0, 0, 0, 0, 2, 1, 0, 0, 0, 1}, {4, 4}, DType::f64);
  Points(transform).check("@\n", "4 5 1", "-2 3 2", "--points-unit voxel");
}

TEST_CASE("weft-align refuses a file of points that lacks a coordinate") {
  const Points points;
  points.check_refuses("x,y,z\n1,2,n/a\n", "line 2: expected a number for z");
  points.check_refuses("x,y,z,note\n1,2,3,\"open\n4,5,6,b\n", "line 2: expected a closing quote");
  points.check_refuses("A,10,,\nB,3,4,5\n", "line 1");
  points.check_refuses("1,2,3\n#DIV/0!,2,3\n", "line 2: expected a number for x");
  points.check_refuses("7,1,2,\n8,1,2,3\n", "line 2: expected x, y and z, got 4 numbers");
  points.check_refuses("NaN,2,3\n1,2,3\n", "line 1: expected x, y and z", "--points-columns 1,2,3");
  points.check_refuses("1,2,3\n", "3 different columns", "--points-columns 2,2,3");
  points.check_refuses("1.5 2 3\n", "'1.5'", "--points-decimal comma");
  points.check_refuses("x,y,z\n", "got none");
  points.check_refuses(R"({"markups": [{"controlPoints": [{"position": [1, 2]}]}]})", "three numbers");
  points.check_refuses(R"({"markups": )", "3D Slicer's markups");
}
