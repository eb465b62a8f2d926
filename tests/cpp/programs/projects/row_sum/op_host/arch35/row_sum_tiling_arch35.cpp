#error Only the 950 builds this.
