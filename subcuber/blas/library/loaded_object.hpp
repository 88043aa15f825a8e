// A program or shared library as the dynamic linker has mapped it: the symbols that it defines, and those that it uses.
#pragma once

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace subcuber::blas {
namespace {

bool starts_with(const char* text, const char* start) { return !std::strncmp(text, start, std::strlen(start)); }

class LoadedObject {
 public:
  using Address = ElfW(Addr);
  using Symbol = ElfW(Sym);

  explicit LoadedObject(const dl_phdr_info& info) : info_(info) {}

  template <class Visit>
  static void for_each(Visit visit) {
    const auto step = [](dl_phdr_info* info, size_t, void* own) { return (*static_cast<Visit*>(own))(LoadedObject(*info)), 0; };
    dl_iterate_phdr(step, &visit);
  }

  bool is_named(const char* start) const {
    const char* const slash = std::strrchr(info_.dlpi_name, '/');
    return starts_with(slash ? slash + 1 : info_.dlpi_name, start);
  }

  Address base() const { return info_.dlpi_addr; }
  Address end() const {
    Address last = 0;
    for (int i = 0; i < info_.dlpi_phnum; ++i) last = std::max(last, info_.dlpi_phdr[i].p_vaddr + info_.dlpi_phdr[i].p_memsz);
    return base() + last;
  }

  // `visit` gets the name and the symbol of each function that the object exports.
  template <class Visit>
  void for_each_export(Visit visit) const {
    Symbol* const symbols = table<Symbol>(DT_SYMTAB);
    const char* const names = table<char>(DT_STRTAB);
    for (size_t i = 0, count = symbol_count(); i < count; ++i) {
      Symbol& each = symbols[i];
      if (each.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(each.st_info) == STT_FUNC) visit(names + each.st_name, each);
    }
  }

  template <class Function>
  bool look_up(const char* wanted, Function& function) const {
    for_each_export([&](const char* name, const Symbol& symbol) {
      if (!std::strcmp(name, wanted)) function = reinterpret_cast<Function>(base() + symbol.st_value);
    });
    return function;
  }

  // `visit` gets each place where the linker keeps the address of a symbol whose name starts so.
  template <class Visit>
  void for_each_import(const char* start, Visit visit) const {
    const Symbol* const symbols = table<Symbol>(DT_SYMTAB);
    const char* const names = table<char>(DT_STRTAB);
    const auto walk = [&](const ElfW(Rela)* relocations, size_t first, size_t bytes) {
      for (size_t i = first; i < bytes / sizeof(*relocations); ++i) {
        const Symbol& symbol = symbols[ELF64_R_SYM(relocations[i].r_info)];
        if (symbol.st_shndx == SHN_UNDEF && starts_with(names + symbol.st_name, start)) {
          visit(*reinterpret_cast<Address*>(base() + relocations[i].r_offset));
        }
      }
    };
    walk(table<ElfW(Rela)>(DT_RELA), entry(DT_RELACOUNT), entry(DT_RELASZ));
    walk(table<ElfW(Rela)>(DT_JMPREL), 0, entry(DT_PLTRELSZ));
  }

  // Leaves the place as it is where the system forbids this.
  void overwrite(Address& place, Address value) const {
    const Address size = sysconf(_SC_PAGESIZE), at = reinterpret_cast<Address>(&place) - base();
    int usual = 0;
    bool is_sealed = false;  // the linker made it read-only after relocating it, in whole pages
    for (int i = 0; i < info_.dlpi_phnum; ++i) {
      const ElfW(Phdr)& segment = info_.dlpi_phdr[i];
      const Address end = segment.p_vaddr + segment.p_memsz, flags = segment.p_flags;
      if (at < segment.p_vaddr || at >= end) continue;
      if (segment.p_type == PT_LOAD) usual = PROT_READ | (flags & PF_W ? PROT_WRITE : 0) | (flags & PF_X ? PROT_EXEC : 0);
      is_sealed |= segment.p_type == PT_GNU_RELRO && at < end / size * size;
    }
    void* const page = reinterpret_cast<void*>((base() + at) / size * size);
    if (!usual || mprotect(page, size, usual | PROT_WRITE)) return;
    place = value;
    mprotect(page, size, is_sealed ? PROT_READ : usual);
  }

 private:
  Address entry(ElfW(Sxword) tag) const {
    for (int i = 0; i < info_.dlpi_phnum; ++i) {
      if (info_.dlpi_phdr[i].p_type != PT_DYNAMIC) continue;
      for (auto* each = reinterpret_cast<const ElfW(Dyn)*>(base() + info_.dlpi_phdr[i].p_vaddr); each->d_tag; ++each) {
        if (each->d_tag == tag) return each->d_un.d_val;
      }
    }
    return 0;
  }

  // The linker has added the base to these, except where the dynamic section is read-only.
  template <class Item>
  Item* table(ElfW(Sxword) tag) const {
    const Address address = entry(tag);
    return reinterpret_cast<Item*>(address && address < base() ? base() + address : address);
  }

  // Only the hash tables tell. In GNU's, the last chain ends at the last symbol.
  size_t symbol_count() const {
    if (const uint32_t* const hash = table<uint32_t>(DT_HASH)) return hash[1];
    const uint32_t* const hash = table<uint32_t>(DT_GNU_HASH);
    const uint32_t *const buckets = hash + 4 + hash[2] * sizeof(Address) / 4, *const chains = buckets + hash[0];
    uint32_t last = *std::max_element(buckets, chains);
    if (!last) return 0;
    while (!(chains[last - hash[1]] & 1)) ++last;
    return last + 1;
  }

  const dl_phdr_info& info_;
};

}  // namespace
}  // namespace subcuber::blas
