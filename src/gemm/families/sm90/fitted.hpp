// The constants of sm90's cost model, in cycles unless they say otherwise. They were fitted together to
// sweeps on an H100, so each makes up for the others' errors; docs/performance.md has the method.
#pragma once

namespace tilewright::detail::sm90::fitted {

// Throughputs, and what slows them.
inline constexpr double memory_bytes_per_cycle = 2200;
inline constexpr double transposed_streaming = 1.07;  // A factor on the time of memory.
inline constexpr double weights_read_again = 0.227;   // The share that must reach both halves of L2.
inline constexpr double slices_in_memory = 0.213;     // The share of stream-K's sums that leaves L2.
inline constexpr double l2_bytes_per_cycle = 3300;
inline constexpr double sharing_by_neighbours = 0.613;  // N clusters that read one line cost N to this power.
inline constexpr double sharing_by_others = 0.778;
inline constexpr double long_streams = 0.0064;  // Memory is fastest when many blocks each stream a little.

// One stage.
inline constexpr double memory_latency = 1670;
inline constexpr double shortest_stage = 157;
inline constexpr double receiving_a_byte = 0.0035;
inline constexpr double passing_a_width = 18.4;  // An elastic kernel tests its widths from the widest down.
inline constexpr double passing_a_width_alone =
    3.65;  // The part that idles the tensor cores, if one warpgroup feeds them.
inline constexpr double promoting_each = 2.3;
inline constexpr double promoting_wait = 153;

// One tile's epilogue, for each output of a thread unless named.
inline constexpr double evaluating = 8.88;
inline constexpr double evaluating_each_operation = 0.676;
inline constexpr double scattering = 45.6;
inline constexpr double storing_a_slab = 445;
inline constexpr double large_input = 41.6;
inline constexpr double large_input_in_turns = 50.1;
inline constexpr double large_input_across = 20.2;  // More, as an elastic kernel reads across its rows.

// From one tile to the next.
inline constexpr double changing_tiles = 1860;
inline constexpr double storing_if_deferred = 0.447;  // The share that is not hidden.
inline constexpr double changing_turns = 1680;
inline constexpr double finishing_in_turns = 0.085;   // Likewise.
inline constexpr double last_wave_of_groups = 0.580;  // Its mean emptiness, in tiles.
inline constexpr double last_wave_if_resting = 0.325;

// Slices of K.
inline constexpr double meeting_in_a_cluster = 584;
inline constexpr double meeting_each_slice = 187;
inline constexpr double adding_in_a_cluster = 21.5;  // For each slice and accumulator.
inline constexpr double cutting = 709;
inline constexpr double tails_through_l2 =
    0.112;  // The share of what tails read that no other block asks for.
inline constexpr double writing_a_slice = 1940;
inline constexpr double writing_a_sum = 0.130;
inline constexpr double reading_a_slice = 223;
inline constexpr double reading_a_sum = 0.157;

// Shares of the busy time that each of these adds.
inline constexpr double sharing_a_multiprocessor = 0.029;
inline constexpr double multicast = 0.0046;
inline constexpr double split_k = 0.057;
inline constexpr double pingpong = -0.023;
inline constexpr double tails_in_the_only_wave = 0.038;
inline constexpr double short_ring = 0.059;
inline constexpr double stream_k = 0.023;
inline constexpr double elastic = 0.016;
inline constexpr double deferred = 0.022;

// The card is limited by power, so moving data costs time even where it is hidden.
inline constexpr double l2_energy = 0.062;
inline constexpr double shared_energy = 0.029;
inline constexpr double multiplying_energy = 0.039;
inline constexpr double memory_energy = 1.26;  // Of operands that are read again.
inline constexpr double half_forgotten_bytes =
    18.4e6;  // L2 keeps half of the operands of a wave that has this many.

// Once in a launch.
inline constexpr double launching = 2570;
inline constexpr double no_room_for_successor = 470;
inline constexpr double starting_transposed = 73.5;
inline constexpr double starting_elastic = 809;
inline constexpr double starting_a_cluster = 530;
inline constexpr double sharing_out_registers = 370;
inline constexpr double last_epilogue = 0.522;  // The share that the next launch does not hide.

}  // namespace tilewright::detail::sm90::fitted
