#include "ptx.hpp"

#include <cctype>
#include <cstring>
#include <utility>

namespace simulator {
namespace {

bool is_in_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
         std::string_view{"_$%."}.find(letter) != std::string_view::npos;
}

/// Words and single marks. Lines of debug information are dropped.
std::vector<std::string> tokens_of(std::string_view text) {
  std::vector<std::string> tokens;
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view rest = text.substr(at);
    std::size_t length = 0;
    while (length < rest.size() && (is_in_word(rest[length]) || rest.substr(length, 2) == "::"))
      length += rest[length] == ':' ? 2 : 1;
    const std::string_view token = rest.substr(0, std::max<std::size_t>(length, 1));
    if (token == ".loc" || token == ".file" || token == ".pragma" || rest.starts_with("//")) {
      at += std::min(rest.find('\n'), rest.size());
      continue;
    }
    if (token.front() > ' ') tokens.emplace_back(token);
    at += token.size();
  }
  return tokens;
}

class Parser {
 public:
  Parser(std::string_view ptx, Module& module) : tokens_(tokens_of(ptx)), module_(&module) {}

  void read_module() {
    scopes_.push_back({{"_", {sink}},
                       {"%tid.x", {thread_x}},
                       {"%laneid", {lane_id}},
                       {"%ctaid.x", {block_x}},
                       {"%nctaid.x", {grid_x}},
                       {"%cluster_ctarank", {cluster_rank}}});
    while (at_ < tokens_.size()) {
      const std::string& token = take();
      if (token == ".global" || token == ".const") read_variable();
      if (token == ".shared") scopes_.back()[read_declaration().name] = {.constant = first_shared_address};
      if (token == ".entry") read_kernel();
    }
  }

 private:
  using Scope = std::map<std::string, Operand>;

  struct Declaration {
    std::string name;
    std::size_t alignment;
    std::size_t item_bytes;
    std::size_t bytes;
  };

  const std::string& take() { return tokens_.at(at_++); }

  bool accept(std::string_view token) {
    const bool found = tokens_.at(at_) == token;
    at_ += found ? 1 : 0;
    return found;
  }

  u64 read_number() {
    if (accept("-")) return 0 - read_product();
    return read_product();
  }

  u64 read_product() {
    u64 value = 1;
    do {
      const std::string& token = take();
      const bool is_float = token.starts_with("0f") || token.starts_with("0d");
      value *= is_float ? std::stoull(token.substr(2), nullptr, 16) : std::stoull(token, nullptr, 0);
    } while (accept("*"));
    return value;
  }

  Declaration read_declaration() {
    std::size_t alignment = accept(".align") ? read_number() : 0;
    const auto item_bytes = static_cast<std::size_t>(bits_of(take()) / 8);
    while (tokens_.at(at_).starts_with('.')) at_ += tokens_[at_] == ".align" ? 2 : 1;
    alignment = alignment != 0 ? alignment : item_bytes;
    Declaration declared{take(), alignment, item_bytes, item_bytes};
    if (accept("[") && !accept("]")) {
      declared.bytes *= read_number();
      take();
    }
    return declared;
  }

  void read_variable() {
    const Declaration declared = read_declaration();
    std::byte* next = module_->variables.emplace_back(declared.bytes).data();
    scopes_.back()[declared.name] = {.constant = reinterpret_cast<u64>(next)};
    if (!accept("=")) return;
    accept("{");
    do {
      const u64 value = read_number();
      std::memcpy(std::exchange(next, next + declared.item_bytes), &value, declared.item_bytes);
    } while (accept(","));
  }

  void read_kernel() {
    kernel_ = &module_->kernels[take()];
    for (std::size_t used = 0; !accept("{");) {
      if (take() != ".param") continue;
      const Declaration declared = read_declaration();
      used += -used % declared.alignment;
      std::byte* const place = &module_->parameters.bytes[std::exchange(used, used + declared.bytes)];
      kernel_->parameters.push_back({place, declared.bytes});
      scopes_.back()[declared.name] = {.constant = reinterpret_cast<u64>(place)};
    }
    read_block();
  }

  /// Returns the branches whose labels lie outside it.
  std::multimap<std::string, std::size_t> read_block() {  // NOLINT(misc-no-recursion)
    scopes_.emplace_back();
    std::map<std::string, std::size_t> labels;
    std::multimap<std::string, std::size_t> branches;
    while (!accept("}")) {
      if (accept("{")) {
        branches.merge(read_block());
      } else if (tokens_.at(at_ + 1) == ":") {
        labels[take()] = kernel_->instructions.size();
        take();
      } else if (tokens_[at_].starts_with('.')) {
        read_storage();
      } else if (const std::string label = read_instruction(); !label.empty()) {
        branches.emplace(label, kernel_->instructions.size() - 1);
      }
    }
    scopes_.pop_back();
    std::erase_if(branches, [&](const auto& branch) {
      const auto found = labels.find(branch.first);
      if (found != labels.end())
        kernel_->instructions[branch.second].operands = {{.constant = found->second}};
      return found != labels.end();
    });
    return branches;
  }

  void read_storage() {
    if (accept(".reg")) {
      take();
      do {
        const std::string& name = take();
        if (accept("<")) {
          for (u64 count = read_number(); count-- > 0;)
            scopes_.back()[name + std::to_string(count)] = {kernel_->registers++};
          take();
        } else {
          scopes_.back()[name] = {kernel_->registers++};
        }
      } while (accept(","));
    } else {
      const bool is_shared = take() == ".shared";
      const Declaration declared = read_declaration();
      u32& used = is_shared ? kernel_->static_shared_bytes : kernel_->stack_bytes;
      used += -used % declared.alignment;
      scopes_.back()[declared.name] =
          is_shared ? Operand{zero, first_shared_address + used} : Operand{stack, used};
      used += declared.bytes;
    }
    take();
  }

  /// Returns its label, if it is a branch.
  std::string read_instruction() {
    Instruction instruction;
    if (accept("@")) {
      instruction.negated = accept("!");
      instruction.guard = read_operand().reg;
    }
    instruction.text = take();
    for (std::string_view rest = instruction.text; !rest.empty();) {
      instruction.words.emplace_back(rest.substr(0, rest.find('.')));
      rest.remove_prefix(std::min(instruction.words.back().size() + 1, rest.size()));
    }
    std::string label = instruction.words.front() == "bra" ? take() : "";
    for (; !accept(";"); accept(",")) instruction.operands.push_back(read_operand());
    // A thread arrives at a barrier once, and may then have to wait many times.
    if (instruction.words.front().starts_with("bar") && !instruction.has("warp") &&
        (instruction.has("sync") || instruction.has("red"))) {
      kernel_->instructions.push_back(instruction);
      kernel_->instructions.back().words.emplace_back("arrive");
    }
    kernel_->instructions.push_back(std::move(instruction));
    return label;
  }

  Operand read_operand() {  // NOLINT(misc-no-recursion)
    Operand operand;
    if (accept("{")) {
      for (; !accept("}"); accept(",")) operand.items.push_back(read_operand());
    } else if (accept("[")) {
      operand = read_operand();
      if (accept("+")) operand.constant += read_number();
      if (accept(",")) operand.items = read_operand().items;
      take();
    } else if (tokens_.at(at_) == "-" || std::isdigit(static_cast<unsigned char>(tokens_[at_][0])) != 0) {
      operand.constant = read_number();
    } else {
      operand = named(take());
      if (accept("|")) operand.items = {named(take())};
    }
    return operand;
  }

  [[nodiscard]] Operand named(const std::string& name) const {
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope)
      if (const auto found = scope->find(name); found != scope->end()) return found->second;
    throw Fault("the simulator does not know " + name);
  }

  std::vector<std::string> tokens_;
  std::size_t at_ = 0;
  Module* module_;
  Kernel* kernel_ = nullptr;
  std::vector<Scope> scopes_;
};

}  // namespace

Module::Module(std::string_view ptx) { Parser{ptx, *this}.read_module(); }

int bits_of(std::string_view type) {
  if (type.ends_with("pred")) return 1;
  const int items = type.ends_with("x2") ? 2 : 1;
  if (type.starts_with('e')) return 8 * items;
  return items * std::stoi(std::string{type.substr(type.find_first_of("0123456789"))});
}

}  // namespace simulator
