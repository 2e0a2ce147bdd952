#include "cache/keys.hpp"

#include <fcntl.h>

#include <algorithm>

#include "compile/compiler.hpp"
#include "support/digest.hpp"
#include "support/files.hpp"
#include "support/text.hpp"
#include "target/row.hpp"

namespace tilewright::detail {
namespace {

Entry versioned() { return Entry{}.add("format", std::to_string(entry_format_version)); }

/// The kernel's list of this processor's instruction sets.
std::string processor_features() {
  const std::string text = read_at(open_file("/proc/cpuinfo", O_RDONLY), 0, 8192).value_or("");
  for (std::string& line : split(text, "\n"))
    if (line.starts_with("flags") || line.starts_with("Features")) return std::move(line);
  return "";
}

}  // namespace

Entry describe_request(const Job& job) {
  Entry request = versioned().add("toolchain", job.compiler.name());
  // Processors with the same aspects, which the flags list, share their code whatever they are called.
  const TargetRow& target = job.request.target.row();
  request.add("target", target.format == BinaryFormat::shared_object ? "cpu" : target.arch + target.features);
  if (job.request.kind && target.format != BinaryFormat::shared_object)
    request.add("target", host_target().has("x86_64") ? "x86_64" : "aarch64");
  for (const std::string& flag : job.flags) request.add("flag", flag);
  if (std::ranges::any_of(job.flags, [](const std::string& flag) { return flag.ends_with("=native"); }))
    request.add("target", digest(processor_features()));
  request.add("embedded", job.embedded).add("source", job.request.source);
  return request;
}

std::string program_key(const Job& job, const std::string& request_digest) {
  if (job.includes.files().empty() && job.named.files.empty()) return request_digest;
  // A fingerprint is cheap, and enough to find the likely variant, which lists the whole file's digest.
  Digests named;
  for (const std::filesystem::path& file : job.named.files) named[file] = fingerprint(file);
  return Entry{}
      .add("request", request_digest)
      .add("header", job.includes.headers())
      .add("embedded", job.includes.embedded())
      .add("input", named)
      .digest();
}

Entry describe_record(std::string_view kind, std::string_view identity) {
  return versioned().add("record", kind).add("identity", identity);
}

bool is_record(const Entry& entry) { return !entry.value("record").empty(); }

std::string key_of(const Entry& entry) {
  return entry.before(is_record(entry) ? "bytes" : "compiler").digest();
}

std::string_view public_key(const Entry& entry) {
  return entry.value(entry.value("program").empty() ? "key" : "program");
}

}  // namespace tilewright::detail
