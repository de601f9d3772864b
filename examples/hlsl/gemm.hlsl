// C = max(scale * A * B, 0), with one 8x8 tile for each workgroup. docs/hlsl.md has the commands.
typedef unsigned int uint;

struct Sizes {
  uint columns;
  uint depth;
  float scale;
};
[[vk::push_constant]] Sizes sizes;

StructuredBuffer<half> a : register(t0);
StructuredBuffer<half> b : register(t1);
RWStructuredBuffer<float> c : register(u2);

// In tile.ll.
void multiply_tile(StructuredBuffer<half> a, StructuredBuffer<half> b, RWStructuredBuffer<float> c,
                   uint row, uint column, uint columns, uint depth) asm("multiply_tile");

[numthreads(8, 1, 1)]
void main(vector<uint, 2> group : SV_GroupID, uint lane : SV_GroupIndex) {
  uint row = 8 * group.y, column = 8 * group.x;
  multiply_tile(a, b, c, row, column, sizes.columns, sizes.depth);
  __builtin_hlsl_group_memory_barrier_with_group_sync();
  for (uint i = 0; i < 8; i++) {
    uint at = (row + i) * sizes.columns + column + lane;
    float scaled = sizes.scale * c[at];
    c[at] = scaled > 0 ? scaled : 0;
  }
}
