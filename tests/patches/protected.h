#include <stddef.h>
#include <stdint.h>

#if defined _WIN32 && defined LIBRARY
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED
#endif

typedef uintptr_t word;
typedef word callback(word);

EXPORTED word gcd(word a, word b);
EXPORTED word count(word a, word b);
EXPORTED word address(word a, word b);
EXPORTED word distance(word a, word b);
EXPORTED word format(char *text, word b);
EXPORTED word call_back(callback *function, word b);
EXPORTED word branch(word a, word b);
EXPORTED word spread(word a, word b);
EXPORTED double scale(word a, double x);
EXPORTED word tally(unsigned *counter, word b);
