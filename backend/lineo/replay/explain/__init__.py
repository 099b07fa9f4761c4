"""Why a pixel has its value: it is computed again, alone, and watched."""
