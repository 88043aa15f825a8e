// Walks a Plan's tables, routines and Chain as core/tables.cuh describes them. The test writes plan.inc.
#include <type_traits>

#include "blocks.hpp"

using namespace subcuber;

namespace subcuber::guard { struct Epilogue; struct NoContents; }
namespace subcuber::residues { template <class Plan, int kLargeBits> struct Contents; }
namespace subcuber::tf32 { struct Contents; }

#include "plan.inc"

template <class Own>
constexpr bool kHasPlanes = std::is_same_v<decltype(kTerms[0].coefficient), int>;

static Block read(Location at, int rows = 0, int cols = 0) { return ask("read", at.place, at.row + rows, at.col + cols); }
static void write(Location at, Block value) { ask("write", at.place, at.row, at.col, value); }

// With planes, a coefficient is a number in the plane's table, except on the blocks of A and B.
template <class Number>
static Block times(const Term<Number>& term, Block value) {
  if (kHasPlanes<Plan> && term.source.place > kC) return residues::Coefficient{int(term.coefficient)} * value;
  return term.coefficient * value;
}

static Block sum_of(Range terms) {
  Block total = ask("zero");
  for (int t = terms.first; t < terms.end; ++t) total = total + times(kTerms[t], read(kTerms[t].source));
  return total;
}

template <class Routine>
static void run_job(const Job& job) {
  Block inputs[Routine::kInputs];
  Routine::gather([&](int input, int rows, int cols) {
    inputs[input] = ask("zero");
    for (int t = job.terms.first; t < (Routine::kReadsLoneBlocks ? job.terms.first + 1 : job.terms.end); ++t) {
      const Block value = read({Routine::kSource, kTerms[t].source.row, kTerms[t].source.col}, rows, cols);
      inputs[input] = inputs[input] + (Routine::kReadsLoneBlocks ? value : times(kTerms[t], value));
    }
  });
  const auto store = [&](int rows, int cols, Block value) {
    write({Routine::kTarget, job.target.row + rows, job.target.col + cols}, value);
  };
  if (kHasPlanes<Plan> && Routine::kTarget == kC) {  // decoding finds its outputs by their numbers
    Block outputs[Routine::kOutputs];
    Routine::sum(inputs, [&](int output, int, int, Block value) { outputs[output] = value; });
    Routine::for_each_output([&](int output, int rows, int cols) { store(rows, cols, outputs[output]); });
  } else {
    Routine::sum(inputs, [&](int, int rows, int cols, Block value) { store(rows, cols, value); });
  }
}

constexpr Location kOwnSum{kAccumulator, 0, 0};

static void run_ops(Range ops) {
  for (const auto* op = kOps + ops.first; op < kOps + ops.end; ++op) {
    Block value = sum_of(op->terms);
    if (op->kind == kProduct) value = ask("multiply", value, sum_of(op->b_terms));
    if (op->keep != 0) value = op->keep * read(kOwnSum) + value;
    Location target = op->kind == kProduct ? kOwnSum : op->target;
    if (target.place >= kA) target.place = Plan::kResults;
    write(target, value);
  }
}

// What a Chain drives. The table's rows only name the blocks.
struct Tile {
  const std::remove_extent_t<decltype(kOps)>* ops;

  void multiply(int op, bool accumulate) {
    const Block value = ask("multiply", read(kTerms[ops[op].terms.first].source), read(kTerms[ops[op].b_terms.first].source));
    write(kOwnSum, accumulate ? read(kOwnSum) + value : value);
  }
  template <class... Terms> void assign(Terms... terms) { write(kOwnSum, (Block(terms) + ...)); }
  template <int kNumber, class... Terms>
  void keep(residues::Slot<kNumber>, Terms... terms) { write({kRegisterSlot, kNumber, 0}, (Block(terms) + ...)); }
  template <class... Terms>
  void store(int op, Terms... terms) {
    write({Plan::kResults, ops[op].target.row, ops[op].target.col}, (Block(terms) + ...));
  }
};

// Programs run before the jobs beside them, and the last one first: nothing orders the work within a launch.
template <class Own, class List>
static void run(const Work& work, int first_plane, int planes) {
  for (int plane = first_plane; plane < first_plane + planes; ++plane) {
    if constexpr (kHasPlanes<Own>) {
      const auto& [p, weight] = Own::plane(plane).modulus;
      residues::coefficients = Own::plane(plane).coefficients;
      ask("enter_plane", plane, p, weight.at[0], weight.at[1], weight.at[2]);
    }
    for (int program = work.first_program + work.programs - 1; program >= work.first_program; --program) {
      if constexpr (kHasPlanes<Own>) {
        Tile tile{kOps + kPrograms[program].first};
        Own::Chain::run(tile);
      } else {
        run_ops(kPrograms[program]);
      }
      ask("end_program");
    }
    for_each_job_group<Own>(List(), work, [](auto routine, Range jobs) {
      for (int job = jobs.first; job < jobs.end; ++job) run_job<decltype(routine)>(kJobs[job]);
    });
  }
}

template <class... Each>
static void declare(BufferList<Each...>) {
  (ask("declare", sizeof(typename Each::Element), Each::kLayout, Each::kSide, Each::kGridCols, Each::kIsReused,
       Each::kIsTiled), ...);
  ask("declare_plan", Plan::kPlanes, Plan::kIsFallback, Plan::kRegisterSlots, Plan::kCtaSlots, Plan::kTileSlots);
}

template <class Own>
static void run_function(char initial, const Work& work) {
  if (initial == 'p') run<Own, typename Own::SideRoutines>(work, work.first_plane, work.planes);
  if (initial == 's') run<Own, typename Own::OwnRoutines>(work, work.first_plane, work.planes);
  if constexpr (kHasPlanes<Own>) {
    if (initial == 'e') run<Own, typename Own::EncodingRoutines>(work, work.first_plane, work.planes);
    if (initial == 'd') {
      run<Own, typename Own::DecodingRoutines>(work, 0, Own::kPlanes);
      const residues::Limbs product = Own::product_of_moduli();
      ask("decode", product.at[0], product.at[1], product.at[2]);
    }
  }
}

extern "C" void start(decltype(python) callback) { python = callback, declare(Plan::Kinds()); }
extern "C" void subcuber_products(const Work* work) { run_function<Plan>('p', *work); }
extern "C" void subcuber_sums(const Work* work) { run_function<Plan>('s', *work); }
extern "C" void subcuber_encode(const Work* work) { run_function<Plan>('e', *work); }
extern "C" void subcuber_decode(const Work* work) { run_function<Plan>('d', *work); }
