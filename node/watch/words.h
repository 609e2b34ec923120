/* node/watch/words.h: figures as people read them. One that is not finite reads "-". */
#pragma once

typedef struct {
    char text[24];
} rumor_words;

typedef rumor_words rumor_wording(double value);

rumor_words rumor_words_number(double value);     /* 0.3127, 48.25, 1.2e+07 */
rumor_words rumor_words_count(double value);      /* 950, 12.5k, 3M */
rumor_words rumor_words_bytes(double value);      /* 950 B, 12.5 kB */
rumor_words rumor_words_percent(double share);    /* 88.25% */
rumor_words rumor_words_duration(double seconds); /* 42s, 3m07s, 5h20m */
