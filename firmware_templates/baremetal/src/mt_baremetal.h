/* Between the bare-metal start-up code and its UART driver. */
#ifndef MT_BAREMETAL_H
#define MT_BAREMETAL_H

void mt_uart_start(void);
void mt_uart_interrupt(void);

#endif
