/* Reset and faults. Handlers have a stack of their own, so they survive the model's overflow. */
#include <string.h>

#include "mt_baremetal.h"
#include "mt_config.h"
#include "mt_cortex_m.h"
#include "mt_stack.h"

#define VTOR MT_REGISTER(0xE000ED08u)
#define CFSR MT_REGISTER(0xE000ED28u)
#define CPACR MT_REGISTER(0xE000ED88u)
#define CPACR_FPU_AND_MVE (0xFu << 20)
#define CONTROL_USE_PSP 2u
#define SYSTEM_VECTORS 16
#define FRAME_LR 5
#define FRAME_PC 6

extern char mt_data_start[], mt_data_end[], mt_data_load[], mt_bss_start[], mt_bss_end[];
extern char mt_handler_stack_top[];

void mt_reset(void);

static const char *fault_cause(void)
{
    static const struct {
        uint32_t bits;
        const char *cause;
    } causes[] = {
        {1u << 0, "jump to protected memory"},
        {1u << 16, "undefined instruction"},
        {1u << 17, "jump to an invalid address"},
        {1u << 24, "unaligned access"},
        {1u << 25, "division by zero"},
        {0x000000FFu, "memory protection fault"},
        {0x0000FF00u, "bus fault"},
        {0xFFFF0000u, "usage fault"},
    };

    for (unsigned i = 0; i < sizeof(causes) / sizeof(causes[0]); i++) {
        if (CFSR & causes[i].bits) {
            return causes[i].cause;
        }
    }
    return "hard fault";
}

static void fault(void)
{
    const uint32_t depth = mt_stack_depth();
    const uint32_t *frame = (const uint32_t *)((uint32_t)mt_stack + mt_stack_size() - depth);

    if (depth == 0 || depth > mt_stack_size()) {
        mt_report_fault(fault_cause(), 0, 0);
    }
    mt_report_fault(fault_cause(), frame[FRAME_PC], frame[FRAME_LR]);
}

__attribute__((section(".vectors"), used)) static const struct {
    void *stack_top;
    void (*system[SYSTEM_VECTORS - 1])(void);
    void (*interrupts[MT_UART_RX_IRQ + 1])(void);
} vectors = {
    mt_handler_stack_top,
    {mt_reset, fault, fault, fault, fault, fault, fault, 0, 0, 0, fault, fault, 0, fault, fault},
    {[MT_UART_RX_IRQ] = mt_uart_interrupt},
};

void mt_reset(void)
{
    VTOR = (uint32_t)&vectors;
    CPACR |= CPACR_FPU_AND_MVE;
    mt_barrier();
    memcpy(mt_data_start, mt_data_load, (size_t)(mt_data_end - mt_data_start));
    memset(mt_bss_start, 0, (size_t)(mt_bss_end - mt_bss_start));
    mt_uart_start();
    __asm__ volatile("msr psp, %0\n msr control, %1\n isb\n bx %2"
                     :
                     : "r"((uint32_t)mt_stack + mt_stack_size()), "r"(CONTROL_USE_PSP),
                       "r"(mt_run_guarded)
                     : "memory");
    __builtin_unreachable();
}
