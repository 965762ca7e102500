/* First in RAM, so that an overflow leaves RAM and faults. */
mt_ram_start = ORIGIN(RAM);
.mt_stack (NOLOAD) : ALIGN(8)
{
	KEEP(*(.mt_stack))
} > RAM AT> RAM
