// A QEMU plugin that prints how many guest instructions a program ran.
// Debian ships no header for the plugin interface, so the few functions used are declared here.
#include <inttypes.h>
#include <stdio.h>

typedef uint64_t Plugin;
typedef struct Block Block;
size_t qemu_plugin_tb_n_insns(const Block *);
void qemu_plugin_register_vcpu_tb_trans_cb(Plugin, void (*)(Plugin, Block *));
void qemu_plugin_register_vcpu_tb_exec_cb(Block *, void (*)(unsigned, void *), int flags, void *);
void qemu_plugin_register_atexit_cb(Plugin, void (*)(Plugin, void *), void *);

int qemu_plugin_version = INTERFACE_VERSION;

static uint64_t executed;

static void add_block(unsigned cpu, void *length) { executed += (uintptr_t)length; }

static void watch_block(Plugin plugin, Block *block) {
  qemu_plugin_register_vcpu_tb_exec_cb(block, add_block, 0, (void *)qemu_plugin_tb_n_insns(block));
}

static void report(Plugin plugin, void *unused) { fprintf(stderr, "%" PRIu64 "\n", executed); }

int qemu_plugin_install(Plugin plugin, const void *machine, int argc, char **argv) {
  qemu_plugin_register_vcpu_tb_trans_cb(plugin, watch_block);
  qemu_plugin_register_atexit_cb(plugin, report, NULL);
  return 0;
}
