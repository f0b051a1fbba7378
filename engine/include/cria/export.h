#pragma once

/* Marks what the shared libraries export; every other symbol is hidden. */
#define CRIA_API __attribute__((visibility("default")))
