#include "formats/input.h"
