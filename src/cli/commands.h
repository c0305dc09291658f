// The subcommands. Each reads the parsed options, and returns if it worked.
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

void attention_command(void);
void layer_command(void);
void encode_command(void);
void rope_command(void);
void devices_command(void);
void inspect_command(void);
void cache_command(void);
void tune_command(void);
void selftest_command(void);
void demo_command(void);

#endif
