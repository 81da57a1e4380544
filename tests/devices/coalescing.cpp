// An Oclgrind plug-in. For each kernel it prints how many loads from global memory it made, and how many of those read the word
// next to the one that a neighbouring work-item read at the same turn of the same instruction.
#include <oclgrind/Context.h>
#include <oclgrind/Memory.h>
#include <oclgrind/Plugin.h>
#include <oclgrind/WorkItem.h>

using namespace oclgrind;

class Coalescing : public Plugin {
  // By instruction and work-item, the address and size of each load.
  std::map<std::pair<const void *, size_t>, std::vector<std::pair<size_t, size_t>>> loads;

public:
  using Plugin::Plugin;

  bool isThreadSafe() const override { return false; }

  void memoryLoad(const Memory *memory, const WorkItem *item, size_t address, size_t size) override {
    if (memory->getAddressSpace() == AddrSpaceGlobal)
      loads[{item->getCurrentInstruction(), item->getGlobalIndex()}].push_back({address, size});
  }

  void kernelEnd(const KernelInvocation *) override {
    size_t all = 0, together = 0;
    for (const auto &[who, own] : loads)
      for (size_t turn = 0; turn < own.size(); turn++) {
        const auto is_beside = [&, who = who, load = own[turn]](long side) {
          const auto other = loads.find({who.first, who.second + side});
          return other != loads.end() && turn < other->second.size() && other->second[turn].first == load.first + side * load.second;
        };
        all++, together += is_beside(-1) || is_beside(1);
      }
    std::printf("loads %zu %zu\n", all, together);
    loads.clear();
  }
};

static Coalescing *plugin;

extern "C" bool initializePlugins(Context *context) {
  context->registerPlugin(plugin = new Coalescing(context));
  return true;
}

extern "C" void releasePlugins(Context *context) { context->unregisterPlugin(plugin); }
